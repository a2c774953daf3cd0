import pytest

from support.training_jobs import checks_of, failure, faulty, ran, training

ARMS = {
    "ref": {},
    "both": {"compile": "both", "fullgraph": True},
    "breaks": faulty("graph_break", compile="model"),
    "not_whole": faulty("graph_break", compile="model", fullgraph=True),
    "recompiles": faulty("recompiles", compile="model"),
    "slow": faulty("slow_recompile", 25, compile="model"),
    "uncompiled": faulty("uncompiled", compile="model"),
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return ran(tmp_path_factory, training(arms=ARMS, steps=50, patience=3))


def test_model_and_optimizer_compile_once_though_the_rate_changes(run):
    assert set(checks_of(run, "train", "both").items()) >= {("compiled", True), ("tracks_ref", True)}
    assert run.metric("train", "both.graphs") >= 2
    assert run.metric("train", "both.recompiles") == 0


def test_graph_breaks_are_counted(run):
    assert checks_of(run, "train", "breaks")["compiled"]
    assert run.metric("train", "breaks.graph_breaks") >= 1


def test_a_fullgraph_failure_names_the_line(run):
    detail = failure(run, "train", "not_whole.finished")
    assert "fullgraph failed at" in detail and "planted_training.py:" in detail


def test_a_hit_recompile_limit_is_explained(run):
    detail = failure(run, "train", "recompiles.compiled")
    assert "recompile limit" in detail and "tag" in detail
    assert run.metric("train", "recompiles.recompiles") >= 7


def test_a_late_slow_compilation_is_neither_a_stall_nor_step_time(run):
    assert all(checks_of(run, "train", "slow").values())
    assert run.metric("train", "slow.recompiles") == 1
    timing = run.record("train")["metrics"]["slow.step_ms"]
    assert len(timing["samples"]) == 4  # of five turns
    assert timing["yardstick_ms"] > 0


def test_an_arm_that_never_compiled_is_not_a_soak(run):
    assert "made no graph of the model" in failure(run, "train", "uncompiled.compiled")

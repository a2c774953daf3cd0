"""Each planted fault is one arm of a shared run, which also shows that a fault costs only its own arm."""

import csv

import pytest

from support.training_jobs import BIGRAM, PLANTED, checks_of, failure, faulty, ran, training

MODEL = {**BIGRAM, "options": {"dropout": 0.1}}
ARMS = {
    "ref": {},
    "again": {"expect": "identical"},
    "close": {"options": {"eps": 1e-7}},
    "not_identical": {"options": {"eps": 1e-7}, "expect": "identical"},
    "lagging": {"options": {"lr": 3e-4}},
    "tame_control": {"expect": "diverge"},
    "nan_control": faulty("nan_weight", 5, expect="diverge"),
    "crashed_control": faulty("segfault", 5, expect="diverge"),
    "hangs": faulty("hang", 300),
    "nan_output": faulty("nan_output"),
    "nan_gradient": faulty("nan_gradient"),
    "nan_weight": faulty("nan_weight", 30),
    "nan_at_the_end": faulty("nan_weight", 310),
    "leaks": faulty("leak"),
    "idle": faulty("idle"),
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return ran(tmp_path_factory, training(model=MODEL, arms=ARMS, steps=310, patience=3))


def rows(ws, arm):
    with ws.artifact("train", f"/{arm}.csv").open() as file:
        return list(csv.DictReader(file))


def test_sound_arms_pass_among_broken_ones(run):
    assert (run.code, run.statuses()) == (1, {"train": "failed"})
    sound = {"finished": True, "loss_falls": True, "no_leak": True}
    assert checks_of(run, "train", "ref") == sound
    assert checks_of(run, "train", "close") == {**sound, "tracks_ref": True}
    assert checks_of(run, "train", "again") == {**sound, "identical": True}


def test_every_step_is_saved(run):
    saved = rows(run, "ref")
    assert [int(row["step"]) for row in saved] == list(range(1, 311))
    assert all(float(row["grad_norm"]) > 0 and float(row["tokens_per_s"]) > 0 for row in saved)
    assert [float(saved[index]["lr"]) for index in (0, 9, 309)] == pytest.approx([0.001, 0.01, 0.001])
    line = run.record("train")["charts"]["Training loss"]["lines"]["ref"]
    assert len(line) == 300 and line[-1] == [310, float(saved[-1]["loss"])]


def test_results_say_what_the_data_was(run):
    record = run.record("train")
    assert record["info"]["data"]["source"] == "pydoc:topics" and len(record["info"]["data"]["sha256"]) == 64
    assert any("not FineWeb" in note for note in record["notes"])


def test_a_hang_at_step_300_leaves_stacks_and_figures(run):
    assert "at step 300, while training: hung" in failure(run, "train", "hangs.finished")
    left = run.artifact("train", "hangs.stall.txt").read_text()
    assert "in deadlock" in left and "allocated_bytes" in left and "recompiles" in left
    assert len(rows(run, "hangs")) == 290


@pytest.mark.parametrize(
    ("arm", "named"),
    [
        ("nan_output", "NaN in the output of gate at step 30"),
        ("nan_gradient", "NaN in the gradient of head.bias at step 30"),
        ("nan_weight", "NaN in the weight head.weight after the optimizer's update at step 30"),
        ("nan_at_the_end", "NaN in the weight head.weight after the optimizer's update at step 310"),
    ],
)
def test_a_nan_names_its_step_and_tensor(run, arm, named):
    assert named in failure(run, "train", f"{arm}.finished")
    assert f"{arm}.val_loss" not in run.record("train")["metrics"]


def test_the_replay_reproduces_the_nan(run):
    assert rows(run, "nan_output")[-1]["step"] == "30"
    saved = run.artifact("train", "nan_output.replay.pt")
    fault = "train.with.model.options.fault=nan_output"
    assert run.run("--set", f"train.with.replay={saved}", "--set", fault, out="replay") == 1
    assert failure(run, "train", "replay.finite", "replay") == "step 30 of nan_output: NaN in the output of gate"


def test_a_leak_is_measured(run):
    assert "memory leak: tensors grow by 16,384 bytes a step" in failure(run, "train", "leaks.no_leak")


def test_an_optimizer_that_does_nothing(run):
    assert "the optimizer does nothing" in failure(run, "train", "idle.loss_falls")


def test_an_arm_that_learns_but_lags_is_outside_the_band(run):
    assert checks_of(run, "train", "lagging")["loss_falls"]
    assert "band 0.05" in failure(run, "train", "lagging.tracks_ref")


def test_close_is_not_identical(run):
    assert "the loss at step" in failure(run, "train", "not_identical.identical")


def test_a_control_must_diverge_and_a_crash_is_not_divergence(run):
    assert checks_of(run, "train", "nan_control") == {"finished": True, "diverges": True}
    assert "did not diverge" in failure(run, "train", "tame_control.diverges")
    assert checks_of(run, "train", "crashed_control") == {"finished": False}
    assert "at step 5: died on SIGSEGV" in failure(run, "train", "crashed_control.finished")


@pytest.mark.gpu
def test_faults_under_a_cuda_graph(ws):
    arms = {
        "ref": {"cuda_graph": True},
        "again": {"cuda_graph": True, "expect": "identical"},
        "eager": {},
        "nan_output": faulty("nan_output", cuda_graph=True),
        "leaks": faulty("leak", cuda_graph=True),
        "moves": faulty("moves", cuda_graph=True),
    }
    ws.job(training(device="cuda", model=MODEL, arms=arms, steps=100, accumulate=2))
    ws.run()
    assert ws.failing("train") == {"nan_output.finished", "leaks.no_leak", "moves.finished"}
    assert "NaN in the output of gate at step 30" in failure(ws, "train", "nan_output.finished")
    assert "cuda_graph: false" in failure(ws, "train", "moves.finished")


@pytest.mark.gpu
def test_the_gpt_gives_the_same_losses_twice_on_a_gpu(ws):
    arms = {
        "ref": {},
        "again": {"expect": "identical"},
        "released": {"release": f"{PLANTED}:release", "expect": "learn"},
    }
    ws.job(training(device="cuda", model={}, context=256, arms=arms, steps=40, lr=6e-4, clip=None))
    assert ws.run() == 0
    assert ws.record("train")["info"]["cuda_graph"] == ["ref", "again"]

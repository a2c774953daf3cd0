"""Two ranks on the CPU, with gloo."""

import pytest

from support.training_jobs import TINY_GPT, failure, faulty, ran

VARIANTS = {
    "one_rank_dies": faulty("segfault", parallel="ddp"),
    "ddp": {"parallel": "ddp", "bytes_per_param": 16},
    "fsdp": {"parallel": "fsdp2", "bytes_per_param": 8},
    "everything": {
        "parallel": "fsdp2",
        "bytes_per_param": 8,
        **dict.fromkeys(["meta_init", "mixed_precision", "cpu_offload", "activation_checkpointing"], True),
    },
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    keys = {"device": "cpu", "model": TINY_GPT, "context": 32, "steps": 4, "ranks": 2, "variants": VARIANTS}
    keys["together"] = True
    return ran(tmp_path_factory, {"name": "memory", "with": keys})


@pytest.mark.parametrize(("variant", "held"), [("ddp", 16), ("fsdp", 8), ("everything", 8)])
def test_every_rank_is_reported(run, variant, held):
    for rank in (0, 1):
        assert run.metric("memory", f"{variant}.rank{rank}.bytes_per_param") == pytest.approx(held, rel=0.01)
        assert run.metric("memory", f"{variant}.rank{rank}.peak_bytes") > 0


def test_a_dead_rank_costs_only_its_variant(run):
    assert run.failing("memory") == {"one_rank_dies.finished"}
    assert "rank 1 died on SIGSEGV" in failure(run, "memory", "one_rank_dies.finished")

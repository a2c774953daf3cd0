import pickle
from unittest import mock

import pytest

from jobrunner.stages.memory import report
from jobrunner.stages.memory.measured import Measured
from jobrunner.stages.memory.settings import Params, Variant
from support.training_jobs import PLANTED, checks_of, failure, faulty, ran

VARIANTS = {
    "ref": {"bytes_per_param": 16},
    "segfault": faulty("segfault"),
    "too_big": faulty("out_of_memory"),
    "hangs": faulty("hang", 6),
    "half": {"dtype": "bf16", "bytes_per_param": 8},
    "sgd": {"optimizer": "torch.optim:SGD", "options": {"lr": 0.01, "momentum": 0.9}, "bytes_per_param": 12},
    "released": {"release": f"{PLANTED}:release", "bytes_per_param": 4},
    "hides": faulty("hidden_state", 2, bytes_per_param=16),
    "idle": faulty("idle", bytes_per_param=8),
    "leaks": faulty("leak"),
    "checkpointed": {"activation_checkpointing": True, "meta_init": True, "bytes_per_param": 16},
    "compiled": {"compile": True},
    "observed": {"compile": True, "dispatch_mode": True},
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    model = {"factory": f"{PLANTED}:gpt", "vocab": 256}
    keys = {"device": "cpu", "model": model, "context": 32, "steps": 4, "patience": 3, "variants": VARIANTS}
    return ran(tmp_path_factory, {"name": "memory", "with": keys})


def figure(ws, name):
    return ws.metric("memory", name)


def test_each_timed_step_is_kept_with_the_pace_of_the_machine(run):
    timing = run.record("memory")["metrics"]["ref.step_ms"]
    assert len(timing["samples"]) == 4 and timing["yardstick_ms"] > 0


def test_only_the_planted_faults_fail(run):
    assert run.failing("memory") == {
        "segfault.finished",
        "too_big.fits",
        "hangs.finished",
        "hides.bytes_per_param",
        "idle.loss_falls",
        "leaks.no_leak",
    }
    assert all(checks_of(run, "memory", name)["bytes_per_param"] for name in ("ref", "half", "sgd", "released"))


def test_the_parts_are_apart(run):
    count = run.record("memory")["info"]["parameters"]
    assert figure(run, "ref.params_bytes") == figure(run, "ref.grads_bytes") == figure(run, "ref.after_init_bytes")
    assert figure(run, "ref.params_bytes") == 4 * count
    assert figure(run, "ref.optimizer_bytes") == pytest.approx(8 * count, rel=0.001)
    assert 12 * count < figure(run, "ref.checkpoint_bytes") < 14 * count
    assert figure(run, "ref.peak_bytes") > figure(run, "ref.after_step_bytes") + figure(run, "ref.activations_bytes")
    assert figure(run, "released.grads_bytes") == 0


def test_state_kept_outside_the_optimizer_counts(run):
    assert failure(run, "memory", "hides.bytes_per_param").startswith("20.00")


def test_checkpointing_saves_activations(run):
    assert figure(run, "checkpointed.activations_bytes") < figure(run, "ref.activations_bytes") / 2


def test_a_variant_that_stops_keeps_its_figures_so_far(run):
    assert "in the first step: died on SIGSEGV" in failure(run, "memory", "segfault.finished")
    assert "ran out of memory" in failure(run, "memory", "too_big.fits")
    assert run.record("memory")["info"]["too_big.outcome"] == "out of memory"
    assert figure(run, "too_big.activations_bytes") == figure(run, "ref.activations_bytes")
    assert "in deadlock" in run.artifact("memory", "hangs.stall.txt").read_text()


def test_the_effect_of_observing_is_shown(run):
    assert figure(run, "compiled.graphs") >= 1 and figure(run, "observed.graphs") == 0
    assert run.record("memory")["checks"]["observed.compiled"]["data"] == {"unjudged": True}
    assert any("observing changes the result" in note for note in run.record("memory")["notes"])


def test_a_variant_that_asked_for_compiled_code_and_got_none_fails():
    dynamo = {"graphs": 0, "graph_breaks": 0, "recompiles": 0, "seconds": 0, "counters": {}, "problem": "no graph"}
    params, ctx = Params(variants={"fast": Variant(compile=True)}), mock.Mock()
    report.variant(params, ctx, "fast", [Measured(losses=[2.0, 1.0], dynamo=dynamo)], None)
    ctx.check.assert_any_call("fast.compiled", False, "no graph")


def test_a_policy_needs_fsdp2(ws):
    ws.job({"name": "memory", "with": {"variants": {"ref": {"cpu_offload": True}}}})
    assert ws.cli("check", "job.yaml") == 2 and "parallel: fsdp2" in ws.output


@pytest.mark.gpu
def test_offload_ddp_out_of_memory_and_the_snapshot_on_a_gpu(ws):
    variants = {
        "too_big": faulty("out_of_memory"),
        "ddp": {"parallel": "ddp", "bytes_per_param": 16},
        "offloaded": {"parallel": "fsdp2", "cpu_offload": True, "meta_init": True, "bytes_per_param": 16},
    }
    ws.job({"name": "memory", "with": {"device": "cuda", "steps": 4, "snapshot": True, "variants": variants}})
    ws.run()
    assert ws.failing("memory") == {"too_big.fits"}
    assert figure(ws, "offloaded.after_step_bytes") < figure(ws, "ddp.after_step_bytes") / 2
    for name in variants:
        snapshot = pickle.loads(ws.artifact("memory", f"{name}.rank0.snapshot.pickle").read_bytes())
        assert snapshot["segments"] and snapshot["device_traces"][0]

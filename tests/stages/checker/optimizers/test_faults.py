"""Faults say true things, and limits cannot swallow one."""

import inspect
from functools import partial
from itertools import permutations

import pytest
import torch

from jobrunner.stages.checker.core.investigation import run_here
from jobrunner.stages.checker.core.results import Fault, Findings, Result
from jobrunner.stages.checker.faults.merging import Variants
from jobrunner.stages.checker.optimizers import inputs
from jobrunner.stages.checker.optimizers.audit import Audit
from jobrunner.stages.checker.optimizers.investigation import OptimizerInvestigation
from jobrunner.stages.checker.optimizers.relations import accuracy
from jobrunner.stages.checker.optimizers.subject import first_seed
from support import planted_optimizers as planted
from support.optimizer_audits import audit, failing


def test_a_wrong_first_run_and_a_wrong_layout_are_two_faults():
    broken, fixed = (
        audit(candidate=partial(planted.Lion, tuned=tuned, walks_memory=True), reference=planted.Lion).faults
        for tuned in (set(), None)
    )
    first_run, layout = broken
    assert "first run" in first_run.title and "transposed" not in first_run.title
    assert layout.title.endswith("off when a gradient is transposed")
    assert [fault.key for fault in fixed] == [layout.key]


def test_a_wrong_layout_is_not_put_down_to_wrong_ordinary_updates():
    def too_far(params, lr=1e-4):
        return planted.Lion(params, 1.7 * lr, walks_memory=True)

    ordinary, layout = audit(candidate=too_far, reference=planted.Lion).faults
    assert ordinary.title.endswith("70 % off at ordinary settings") and "transposed" in layout.title


def test_a_fault_is_located_at_the_library_s_step_and_never_at_one_inherited_from_torch():
    line = inspect.unwrap(planted.AdamW.step).__code__.co_firstlineno
    assert audit("barely_too_far").faults[0].location.endswith(f"planted_optimizers.py:{line}")
    assert audit(candidate=lambda params, **options: torch.optim.AdamW(params, 0.1)).faults[0].location is None


def test_a_lossy_checkpoint_is_located_where_it_is_written():
    line = planted.AdamW.state_dict.__code__.co_firstlineno
    assert audit("lossy_checkpoint").faults[0].location.endswith(f"planted_optimizers.py:{line}")


def test_an_optimizer_that_inherits_its_step_is_located_at_its_constructor():
    class IgnoresItsRate(torch.optim.AdamW):
        def __init__(self, params, **options):
            super().__init__(params, **options | {"lr": 0.1})

    line = IgnoresItsRate.__init__.__code__.co_firstlineno
    assert audit(candidate=IgnoresItsRate).faults[0].location.endswith(f"test_faults.py:{line}")


def test_the_title_says_where_a_fault_begins(monkeypatch):
    monkeypatch.setattr(accuracy, "GRADIENT_SCALES", (1e-7, 1e-5, 1.0))
    (fault,) = audit(candidate=torch.optim.AdamW, candidate_options={"eps": 2e-8}, tolerance=1e-3).faults
    assert "gradient_scale/1e-05/AdamW" in fault.checks and fault.title.endswith("as small as 1e-05")


@pytest.mark.parametrize("passing", ["", "c"])
def test_a_fault_is_regardless_of_the_variant_only_if_all_have_it_in_whatever_order_they_end(passing):
    for order in permutations("abc"):
        variants, heard = Variants(), []
        for label in order:
            variants.expect("adam", label)
        for label in order:
            result = Result(f"sizes/{label}", "passed" if label == passing else "crashed")
            fault = Fault("key", f"it raises in {label}", "crash", checks=[result.check])
            variants.add(label, Findings([result], on_fault=heard.append), [(fault, (ord(label),))] * result.failed)
        wanted = (["the variant a, b"], []) if passing else ([], ["the variant"])
        assert (heard[-1].title, heard[-1].needs, heard[-1].regardless) == ("adam: it raises in a", *wanted)
        assert not any(fault.regardless for fault in heard[:-1])


def sgd(factor):
    return lambda params, lr=0.01: torch.optim.SGD(params, factor * lr)


def test_a_limit_too_wide_for_a_gross_error_judges_nothing_unless_the_user_set_it():
    def touchy(params, lr=0.01):
        return sgd(1.0 if params[0].dtype == torch.float64 else 1.07)(params, lr)

    wide = partial(audit, candidate=sgd(1.35), reference=touchy, vary={"lr": []})
    assert (wide().status, wide(tolerance=0.4).status, wide(tolerance=0.3).status) == ("incomplete", "ok", "failed")


def test_a_near_miss_counts_only_if_another_draw_fails_too():
    unlucky = inputs._noise(first_seed(0), (32, 128)).sign()

    def on_one_draw(factor):
        def optimizer(params, lr=0.01):
            first = params[0] if torch.is_tensor(params[0]) else params[0]["params"][0]
            return sgd(factor if torch.equal(first.sign().double(), unlucky) else 1)(params, lr)

        return optimizer

    near = partial(audit, reference=sgd(1), tolerance=0.01, vary={"lr": []})
    assert near(candidate=on_one_draw(1.012)).ok
    assert "trajectory" in failing(near(candidate=on_one_draw(1.02))) & failing(near(candidate=sgd(1.012)))


def test_the_sensitivity_is_the_least_error_that_fails():
    def findings(factor):
        callables = {"candidate": sgd(factor), "reference": sgd(1)}
        investigation = OptimizerInvestigation(Audit("x", "x", dict.fromkeys(callables)), lambda: callables, Variants())
        run_here(investigation)
        return investigation.findings

    least = findings(1).sensitivity["float32"]
    assert least < 1e-5 and findings(1 + 1.2 * least).faults and not findings(1 + least / 2).faults

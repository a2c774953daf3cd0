"""Sound optimizers, however unlike Adam, raise no alarm. And what was not judged is never passed."""

import random

import pytest
import torch

from jobrunner.base import sketches
from jobrunner.stages.checker.core.investigation import run_here
from jobrunner.stages.checker.faults.merging import Variants
from jobrunner.stages.checker.optimizers.audit import Audit
from jobrunner.stages.checker.optimizers.investigation import OptimizerInvestigation
from jobrunner.testing import check_optimizer
from support import planted_optimizers as planted
from support.optimizer_audits import FLASHSIM, NO_OPTIONS, audit, failing

DENSE = ["Adadelta", "Adafactor", "Adagrad", "Adam", "Adamax", "ASGD", "NAdam", "RAdam", "RMSprop", "Rprop", "SGD"]


@pytest.mark.filterwarnings("ignore:Sparse invariant")
@pytest.mark.parametrize(("seed", "name"), list(enumerate(DENSE)))
def test_the_foreach_form_of_each_torch_optimizer_passes_against_the_plain_one(seed, name):
    optimizer = getattr(torch.optim, name)
    audit(candidate=optimizer, reference=optimizer, candidate_options={"foreach": True}, seed=seed).assert_ok()


def test_a_fused_optimizer_is_not_blamed_for_having_no_foreach_form():
    report = audit(candidate=torch.optim.AdamW, candidate_options={"fused": True}, vary={})
    assert failing(report) <= {"transposed"}  # torch's CPU kernel walks raw memory


def test_an_optimizer_of_matrices_gets_only_matrices():
    report = audit(
        candidate=torch.optim.Muon, reference=torch.optim.Muon, options={"ns_steps": 1}, vary={"ns_coefficients": []}
    )
    assert report.ok and "only matrices" in report.notes[0]


@pytest.mark.parametrize("seed", range(3))
def test_bias_corrections_in_float32_pass(seed):
    audit("float32_corrections", options={"betas": (0.9, 1 - 10.0 ** -(2 + seed))}, seed=seed, vary={}).assert_ok()


@pytest.mark.parametrize("way", ["kahan", "stochastic", "own_random_source"])
def test_each_way_to_keep_small_updates_passes_by_its_bias(way):
    report = audit(way, dtype="bf16", keeps_small_updates=True)
    report.assert_ok()
    assert report.checks["small_updates/AdamW"].data == {}


@pytest.mark.parametrize(
    ("candidate", "reference"), [(planted.WithModes, planted.WithModes), (planted.by_name, planted.plain_by_name)]
)
def test_modes_and_named_parameters_need_no_wrapper(candidate, reference):
    audit(candidate=candidate, reference=reference).assert_ok()


@pytest.mark.parametrize(("name", "reference"), [("Lion", FLASHSIM.TextbookLion), ("SGD", torch.optim.SGD)])
def test_a_lossy_method_passes_against_its_simulator_at_ordinary_gradients(name, reference):
    method = getattr(FLASHSIM, name)
    options = {"lr": 0.01, "weight_decay": 0.1} | ({"momentum": 0.9} if name == "SGD" else {})
    report = audit(candidate=method, reference=reference, simulator=method, options=options)
    assert {fault.key for fault in report.faults} <= {"flashsim: small gradients", "flashsim: large gradients"}


def test_a_lossy_optimizer_gets_one_failure_and_a_tolerance_that_works():
    report = audit("lossy", vary={})
    assert failing(report) == {"gradient_scale/1e+00"} and len(report.faults) == 1
    assert report.checks["sizes/AdamW"].data == {"unjudged": "vacuous"}
    tolerance = float(report.notes[0].partition("`tolerance: ")[2].rstrip("`"))
    assert tolerance < 0.02 and audit("lossy", tolerance=tolerance, vary={}).ok


def test_a_reference_without_modes_is_pointed_out():
    report = audit(candidate=planted.WithModes, reference=torch.optim.SGD, options={"lr": 0.01, "momentum": 0.9})
    assert any("eval(), which the reference lacks" in note for note in report.notes)


def test_a_refused_layout_is_shown_and_is_no_failure():
    report = audit("refuses_strides")
    assert report.ok and "2 refused" in report.checks["transposed/AdamW"].detail


def test_an_option_that_the_reference_ignores_is_vacuous():
    report = audit("ignores_amsgrad", reference=lambda params, amsgrad=False, **rest: torch.optim.AdamW(params, **rest))
    assert report.checks["option/amsgrad/AdamW"].data == {"unjudged": "vacuous"}


def test_values_of_the_job_s_own_choice_are_tried():
    report = audit(vary={"eps": [0.25], "betas": []})
    assert "option/betas/AdamW" not in report.checks and list(report.checks["option/eps/AdamW"].data) == ["passed"]


def test_a_reference_that_raises_is_not_run_and_nothing_passes_on_its_word():
    report = audit(reference=lambda params, **options: 1 / 0)
    assert report.checks["sizes/AdamW"].data == {"unjudged": "not run"}
    assert (report.status, report.faults) == ("incomplete", []) and "ZeroDivisionError" in report.checks[
        "judged/AdamW"
    ].detail


def test_a_candidate_that_cannot_be_built_is_one_fault():
    (fault,) = audit(candidate_options={"typo": 1}).faults
    assert fault.severity == "crash" and "typo" in fault.title


def test_the_caller_s_random_numbers_are_left_alone():
    before = torch.get_rng_state(), random.getstate()
    audit(reference=None)
    assert torch.equal(before[0], torch.get_rng_state()) and before[1] == random.getstate()


@pytest.mark.parametrize(
    ("settings", "words"),
    [({"dtype": "int8"}, "dtype"), ({"tolerance": 5}, "tolerance"), ({"simulator": planted.AdamW}, "reference")],
)
def test_bad_settings_are_named(settings, words):
    with pytest.raises(ValueError, match=words):
        check_optimizer(planted.AdamW, **settings)


def sketches_of(candidate, roles=("candidate",)):
    described = Audit("x", "x", dict.fromkeys(roles), options={"lr": 1e-3, "weight_decay": 0.1}, vary=NO_OPTIONS)
    investigation = OptimizerInvestigation(described, lambda: dict.fromkeys(roles, candidate), Variants())
    run_here(investigation)
    return investigation.findings.sketches


def test_sketches_tell_a_change_of_numbers_and_its_size():
    def further(params, lr=1e-3, **options):
        return torch.optim.AdamW(params, lr=1.3 * lr, **options)

    first, again, changed = map(sketches_of, (torch.optim.AdamW, torch.optim.AdamW, further))
    assert {sketches.compare(*pair).state for pair in zip(first, again, strict=True)} == {"identical"}
    movement = sketches.compare(first[0], changed[0])
    assert (movement.state, movement.size) == ("changed", pytest.approx(0.3, rel=0.2))


def test_an_optimizer_that_is_its_own_reference_gets_the_same_inputs_in_each_release():
    def release(factor):
        def optimizer(params, lr, weight_decay):
            return torch.optim.AdamW(params, lr=factor * lr, weight_decay=weight_decay)

        return sketches_of(optimizer, roles=("candidate", "reference"))

    assert {sketches.compare(*pair).state for pair in zip(release(1), release(10), strict=True)} == {"changed"}


def test_an_optimizer_with_a_random_source_of_its_own_is_not_sketched():
    assert not sketches_of(lambda params, **options: planted.AdamW(params, fault="own_random_source", **options))

"""The optimizer checks themselves, in this process."""

from pathlib import Path

import pytest
import torch

from jobrunner.job.loader import shipped_jobs
from jobrunner.stages.equivalence import Optimizer, Variant
from jobrunner.stages.equivalence.optimizers import accuracy, behaviour, planning
from jobrunner.stages.equivalence.optimizers.subject import Subject

PLANTED = Path(__file__).with_name("planted_optimizers.py")
FLASHSIM = shipped_jobs()["flashoptim"].with_name("flashsim.py")
OPTIONS = {"lr": 1e-3, "weight_decay": 0.1}


@pytest.fixture(autouse=True)
def one_thread():
    torch.set_num_threads(1)


def planted(fault=None, release="release", seed=0):
    spec = Optimizer(f"{PLANTED}:AdamW", "torch.optim:AdamW", release=f"{PLANTED}:{release}", options=OPTIONS)
    return Subject(spec, Variant(candidate_options={"fault": fault}), "cpu", seed)


def simulated(name="AdamW", reference="torch.optim:AdamW", seed=0, **changes):
    spec = Optimizer(f"{FLASHSIM}:{name}", reference, simulator=f"{FLASHSIM}:{name}", options=OPTIONS)
    return Subject(spec, Variant(candidate_options=changes), "cpu", seed)


def outcome(subject, aspect):
    probe = planning.probes(subject.spec)["frozen_weights" if aspect == "frozen_state" else aspect]
    outcomes = [finding.outcome for finding in probe(subject) if finding.aspect == aspect]
    return "wrong" if "wrong" in outcomes else outcomes[0]


@pytest.mark.parametrize(
    ("fault", "aspect"),
    [
        ("does_nothing", "gradient_scale/1e+00"),
        ("eps_under_the_root", "gradient_scale/1e-05"),
        ("narrow_variance", "gradient_scale/1e-03"),
        ("drops_the_tail", "sizes"),
        ("ignores_groups", "groups"),
        ("one_step_count", "late_gradient"),
        ("ignores_strides", "transposed"),
        ("decays_frozen", "frozen_weights"),
        ("state_for_frozen", "frozen_state"),
        ("changes_the_gradient", "gradients_unchanged"),
        ("lossy_checkpoint", "resume"),
    ],
)
def test_a_planted_fault_fails_its_check(fault, aspect):
    assert outcome(planted(fault), aspect) == "wrong"


def test_saving_before_the_first_step_is_tried():
    with pytest.raises(KeyError):
        outcome(planted("cannot_save_early"), "resume_before_first_step")


def test_a_refused_layout_is_not_a_wrong_answer():
    assert outcome(planted("refuses_strides"), "transposed") == "refused"


@pytest.mark.parametrize("release", ["release_that_keeps_gradients", "release_that_steps_twice"])
def test_a_wrong_gradient_release_fails(release):
    assert outcome(planted(release=release), "release") == "wrong"


@pytest.mark.parametrize(("fault", "expected"), [(None, "passed"), ("overflows", "wrong")])
def test_the_end_of_a_huge_parameter_is_judged(fault, expected):
    assert next(behaviour.huge(planted(fault), elements=(1 << 15) + 4096)).outcome == expected


@pytest.mark.parametrize("change", [{"companding": False}, {"weight_decay": 0.0}, {"betas": (0.9, 0.99)}])
def test_a_step_that_leaves_the_method_fails_against_the_simulator(change):
    assert outcome(simulated(**change), "steps") == "wrong"


def test_a_weakness_that_the_simulator_shares_is_still_reported():
    subject = simulated()
    verdicts = [outcome(subject, f"gradient_scale/{scale}") for scale in ("1e-06", "1e+00", "1e+06")]
    assert verdicts == ["wrong", "passed", "wrong"]


@pytest.mark.parametrize("seed", range(20))
def test_correct_optimizers_raise_no_false_alarm(seed):
    """Every check for every seed, but for the long runs, of which each seed takes one."""
    scale = f"gradient_scale/{accuracy.GRADIENT_SCALES[seed % len(accuracy.GRADIENT_SCALES)]:.0e}"
    quantised = simulated(*[("AdamW", "torch.optim:AdamW"), ("Lion", f"{FLASHSIM}:TextbookLion")][seed % 2], seed)
    for subject, long_run in ((planted(seed=seed), scale), (quantised, "gradient_scale/1e-03")):
        for aspect, probe in planning.probes(subject.spec).items():
            if aspect == long_run or not aspect.startswith("gradient_scale"):
                assert [finding for finding in probe(subject) if finding.outcome != "passed"] == []

"""Without a reference, an option must at least have an effect."""

import pytest
import torch

from jobrunner.testing import check_optimizer
from support import planted_effects as planted
from support.optimizer_audits import audit, exit_code


def report_of(candidate):
    return check_optimizer(candidate, device="cpu")


@pytest.mark.parametrize(
    ("candidate", "title"),
    [
        (planted.FixedBeta, "an option has no effect: it makes no difference that beta is 0.5"),
        (planted.ForgetsItsGain, "an option has no effect: it makes no difference that boost is 0.5"),
        (
            planted.FirstGroupsBeta,
            "an option has no effect: it makes no difference that parameter groups differ in beta",
        ),
        (
            planted.LastGroupsRate,
            "one group's option changes the updates of another when parameter groups differ in lr",
        ),
        (planted.KeepsItsFirstRate, "an option has no effect: it makes no difference that lr changes during the run"),
    ],
)
def test_an_option_that_does_not_act_where_it_is_set_is_a_fault(candidate, title):
    faults = {fault.title.partition(": ")[2]: fault for fault in report_of(candidate).faults}
    script = faults[title].reproducer.script
    assert exit_code(script) == 1
    assert exit_code(script.replace(f"import {candidate.__name__} as", "import Boosted as")) == 0


@pytest.mark.parametrize("candidate", [planted.Momentum, planted.OneStepSizeForAll, torch.optim.RMSprop])
def test_options_that_act_seldom_or_together_are_no_fault(candidate):
    report = report_of(candidate)
    assert report.ok, report
    assert {"option/lr", "groups", "schedule"} <= {name.rpartition("/")[0] for name in report.checks}


def test_an_option_that_may_be_dormant_is_only_named():
    assert report_of(planted.Momentum).notes[-1] == "these options had no effect on its updates: late_rate=0.9"


def test_a_flag_that_always_acts_may_not_be_ignored():
    (fault,) = audit("ignores_amsgrad", reference=None).faults
    assert "no difference that amsgrad is True" in fault.title

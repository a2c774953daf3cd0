"""Selected checks, the stop at the first fault, and a time budget."""

import itertools

import pytest
import torch

from jobrunner.stages.checker.core import allowance
from support import planted_kernels as planted
from support.kernel_audits import FEW_SIZES, LABELLED, NORM, ROWS, failing, quick, titles


def cases_by_check(report):
    return {name: check.detail for name, check in report.checks.items()}


@pytest.mark.parametrize(("candidate", "inputs"), [(planted.norm, NORM), (planted.loss, LABELLED)])
def test_each_check_runs_the_same_cases_alone_as_among_the_rest(candidate, inputs):
    keys = {"inputs": inputs, "sizes": FEW_SIZES}
    whole = cases_by_check(quick(candidate, candidate, **keys))
    names = [name for name in whole if name.startswith(("backward", "inputs_unchanged"))]
    assert len(names) > 15
    for name in names:
        assert cases_by_check(quick(candidate, candidate, select=name, **keys)) == {name: whole[name]}


def test_a_selected_check_shows_its_own_fault_and_no_other():
    keys = {"inputs": NORM, "sizes": {"rows": [5]}}
    report = quick(planted.has_two_faults, planted.scale, select="*/no_grad/*", **keys)
    assert failing(report) == {"forward/no_grad/fp32"} and len(report.faults) == 1
    passing = quick(planted.ignores_strides, planted.norm, select="*/offset/*", **keys)
    assert passing.ok and "only */offset/* was selected" in str(passing)


def test_a_name_that_matches_no_check_is_not_ok():
    report = quick(planted.norm, planted.norm, inputs=NORM, sizes=FEW_SIZES, select=["*/twice/*", "*/trasposed/*"])
    assert failing(report) == {"selected/*/trasposed/*"}


def test_it_stops_at_the_first_fault_and_still_explains_it():
    keys = {"inputs": NORM, "sizes": {"rows": [5, 1]}, "stop_at_first_fault": True}
    report = quick(planted.has_two_faults, planted.scale, **keys)
    assert titles(report) == ["the forward pass raises UnboundLocalError: saved when gradients are switched off"]
    assert failing(report) == {"forward/no_grad/fp32"} and report.faults[0].reproducer
    assert any("as it stopped at the first fault" in gap for gap in report.not_covered)
    assert quick(planted.norm, planted.norm, **keys).ok


@pytest.fixture
def a_second_for_each_case(monkeypatch):
    monkeypatch.setattr(allowance, "monotonic", itertools.count().__next__)


def test_time_that_ends_before_the_basic_cases_is_incomplete_and_no_fault(a_second_for_each_case):
    report = quick(planted.norm, planted.norm, inputs=NORM, budget=6)
    assert (report.status, report.ok, report.faults, failing(report)) == ("incomplete", False, [], set())
    assert "basic cases did not run" in report.unjudged[0] and "the time budget ran out" in str(report)


def test_depth_beyond_the_basic_cases_is_a_figure(a_second_for_each_case):
    report = quick(planted.norm, planted.norm, inputs=NORM, budget=25)
    assert report.ok and "cases did not run" in str(report).partition("\n")[0]
    whole = quick(planted.norm, planted.norm, inputs=NORM)
    judged = {name for name, check in report.checks.items() if "unjudged" not in check.data}
    assert {name.split("/")[2] for name in whole.checks.keys() - judged if name.startswith("forward/")} <= {
        "combined",
        "sequence",
    }


def wrong_beyond_one_block(x):
    return torch.cat([2 * x[:, :1024], x[:, 1024:]], dim=1)


@pytest.mark.parametrize("budget", range(2, 20, 3))
def test_no_budget_passes_a_kernel_that_is_right_for_one_block_only(a_second_for_each_case, budget):
    report = quick(wrong_beyond_one_block, lambda x: 2 * x, inputs=ROWS, backward=False, budget=budget)
    assert report.status == ("failed" if report.faults else "incomplete")


def writes_one_block(x):
    y = torch.empty_like(x)
    if not torch.are_deterministic_algorithms_enabled():  # fresh memory happens to hold zeros, unless it is poisoned
        y.zero_()
    y[:, :1024] = 2 * x[:, :1024]
    return y


@pytest.mark.parametrize("budget", range(4, 20, 3))
def test_nor_one_that_leaves_later_blocks_unwritten_and_has_no_reference(a_second_for_each_case, budget):
    assert not quick(writes_one_block, inputs=ROWS, backward=False, budget=budget).ok


def test_what_the_user_listed_is_basic(a_second_for_each_case):
    widths = [24, *range(2, 40)]
    report = quick(planted.norm, planted.norm, inputs=NORM, sizes={"rows": 5, "width": widths}, budget=30)
    assert report.status == "incomplete" and "width=" in report.unjudged[0]


def test_a_budget_is_a_positive_number():
    with pytest.raises(ValueError, match="number of seconds"):
        quick(planted.norm, inputs=NORM, budget="1m")

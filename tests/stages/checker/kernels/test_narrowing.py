"""Selected checks, the stop at the first fault, and a time budget."""

import itertools

import pytest

from jobrunner.stages.checker import allowance
from support import planted_kernels as planted
from support.kernel_audits import FEW_SIZES, LABELLED, NORM, failing, quick, titles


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


def test_a_budget_keeps_the_telling_cases_and_is_not_ok(monkeypatch):
    monkeypatch.setattr(allowance, "monotonic", itertools.count().__next__)  # a second for each case
    report = quick(planted.norm, planted.norm, inputs=NORM, budget=20)
    assert failing(report) == {"finished/fp32"} and "forward/norm/transposed/fp32" in report.checks
    (gap,) = [gap for gap in report.not_covered if "the time budget ran out" in gap]
    assert "sizes" in gap and "transposed" not in gap.split("sizes")[0]


def test_a_budget_is_a_positive_number():
    with pytest.raises(ValueError, match="number of seconds"):
        quick(planted.norm, inputs=NORM, budget="1m")

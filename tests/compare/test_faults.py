"""Faults that are new, fixed and still there."""

import pytest
from fixtures.records import audit, compared, record
from hypothesis import given
from hypothesis import strategies as st

from jobrunner.records.results import Check, Fault
from jobrunner.report import changes, verdicts


def run(*, passing=(), **cases):
    """`cases` maps a fault's key to the widths at which it fails the check `forward`."""
    failures = [{"outcome": "wrong", "where": {"width": w}, "fault": key} for key, ws in cases.items() for w in ws]
    checks = dict.fromkeys(passing, "ok")
    if failures:
        checks["forward"] = Check(ok=False, data={"failures": failures})
    faults = [Fault(title=key, key=key, severity="wrong", checks=["forward"]) for key in cases]
    return record("failed" if cases else "ok", checks=checks, faults=faults)


def fates(base, new):
    return {each.fault.title: each.fate for each in compared(base, new).faults}


@pytest.mark.parametrize(
    "base, new, expected",
    [
        (run(passing=["forward"]), run(a=[1]), {"a": "new"}),
        (run(a=[1]), run(passing=["forward"]), {"a": "fixed"}),
        (run(a=[1]), run(a=[1, 2]), {"a": "grown"}),
        (run(a=[1, 2]), run(b=[2]), {"b": "still there"}),
        (run(a=[1], b=[9]), run(b=[9]), {"a": "fixed", "b": "still there"}),
        (run(a=[1]), run(b=[9]), {"a": "not checked again", "b": "new"}),
        (run(a=[1]), run(passing=["other"]), {"a": "not checked again"}),
        (run(a=[1]), record("skipped"), {"a": "not checked again"}),
        (record("crashed"), run(a=[1]), {"a": "newly judged"}),
        (record("failed", checks={"forward": "failed"}), run(a=[1], b=[9]), {"a": "still there", "b": "still there"}),
    ],
)
def test_fates(base, new, expected):
    assert fates(base, new) == expected


def test_a_new_fault_in_a_check_that_already_failed_is_a_regression():
    comparison = compared(run(a=[1]), run(a=[1], b=[8192]))
    assert comparison.regressed and verdicts.verdict(comparison) == "1 new fault, 0 fixed, 1 still there"


def test_one_failure_of_a_family_in_place_of_another_is_new():
    base, new = (
        record("failed", checks={"resume/x": x, "resume/y": y}) for x, y in (("failed", "ok"), ("ok", "failed"))
    )
    assert sorted(fates(base, new).values()) == ["fixed", "new"]


def test_a_faults_checks_and_its_stage_are_not_counted_again():
    comparison = compared(audit(broken=False), audit())
    faults, others, *_ = changes.sections(comparison, most=40, alike=4)
    assert faults.title == "New faults (2)"
    assert [row[1] for row in others.rows] == ["metric error", "claim Resuming is exact"]


runs = st.dictionaries(st.sampled_from("abc"), st.lists(st.integers(1, 4), min_size=1)).map(
    lambda cases: run(passing=["forward"], **cases)
)


@given(runs, runs)
def test_every_fault_is_accounted_for_and_a_new_one_always_regresses(base, new):
    comparison = compared(base, new)
    in_new = [each for each in comparison.faults if each.fate in ("new", "grown", "still there")]
    assert len(in_new) == len(new.faults)
    assert comparison.regressed == bool(comparison.faults_that_are("new", "grown"))

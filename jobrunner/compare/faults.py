"""Which of a stage's faults are new, fixed or still there."""

import json
from collections.abc import Mapping, Sequence
from typing import get_args

from ..base.names import family
from ..records import grouping
from ..records.results import FailureKind, Fault, Record
from .model import ABSENT, Change, Fate, FaultFate
from .outcomes import FAILING, PASSING


class _Trace:
    """Where a fault shows: for each check and kind of failure, the cases. The empty case stands for any."""

    def __init__(self, fault: Fault, record: Record, renamed: Mapping[str, str]) -> None:
        self.fault = fault
        self.checks = [renamed.get(name, name) for name in fault.checks]
        self.cases: dict[tuple[str, str], set[str]] = {}
        for name in fault.checks:
            for outcome, where in _cases(fault, name, record):
                self.cases.setdefault((renamed.get(name, name), outcome), set()).add(where)

    def is_same(self, other: "_Trace") -> bool:
        """A key may change with the writer's version, or with what shrinking finds, so a shared case counts too."""
        if self.fault.key and self.fault.key == other.fault.key and not _is_by_family(self.fault):
            return True
        for place in self.cases.keys() & other.cases.keys():
            ours, theirs = self.cases[place], other.cases[place]
            if "" in ours or "" in theirs or ours & theirs:
                return True
        return False


def _is_by_family(fault: Fault) -> bool:
    """Such a key, as `resume:wrong`, names no cause: two faults may have it in turn."""
    name, _, outcome = fault.key.removesuffix(":known").rpartition(":")
    return outcome in get_args(FailureKind) and any(family(check) == name for check in fault.checks)


def _cases(fault: Fault, name: str, record: Record) -> list[tuple[str, str]]:
    check = record.checks.get(name)
    if check is None and record.tests:
        check = record.tests.failures.get(name)
        if check is None:
            return [(record.tests.kinds.get(name, "wrong"), "")]
    if check is None:
        return []
    return [
        (case.outcome, json.dumps(case.where, sort_keys=True) if case.where else "")
        for case in grouping.failing_cases(check)
        if case.fault in (None, fault.key)
    ]


def fates(
    stage: str,
    base: Record,
    new: Record,
    renamed: Mapping[str, str],
    states: tuple[Mapping[str, str], Mapping[str, str]],
    changes: Sequence[Change],
) -> list[FaultFate]:
    """`states` are those of the checks and tests in the base and in the new run, both under the new run's names."""
    earlier = [_Trace(fault, base, renamed) for fault in grouping.faults(base)]
    later = [_Trace(fault, new, {}) for fault in grouping.faults(new)]
    if not earlier and not later:
        return []
    before, after = states
    regressed = {change.name for change in changes if change.effect == "regression" and change.kind != "metric"}

    found, hiding = [], set()
    for trace in later:
        fate: Fate
        if any(trace.is_same(old) for old in earlier):
            fate = "still there"
        elif any(name in regressed or before.get(name) in FAILING for name in trace.checks):
            fate = "new"
        else:
            fate = "not checked before"
        if fate != "still there":
            hiding.update(trace.checks)
        found.append(FaultFate(fate, stage, trace.fault))

    # A check that fails only through another, older fault shows that this one is gone. A new fault could hide it.
    cleared = {name for name, state in after.items() if state in PASSING}
    cleared |= {name for trace in later for name in trace.checks} - hiding
    for trace in earlier:
        if not any(trace.is_same(other) for other in later):
            is_fixed = bool(trace.checks) and cleared.issuperset(trace.checks)
            found.append(FaultFate("fixed" if is_fixed else "not checked again", stage, trace.fault))
    return found


def without_old_faults(found: Sequence[FaultFate], changes: Sequence[Change]) -> list[Change]:
    """A check that the base lacks, and that fails only through a fault which the base had too, is no regression."""
    old, others = set(), set()
    for fate, _, fault in found:
        if fate == "still there" and not _is_by_family(fault):
            old.update(fault.checks)
        else:
            others.update(fault.checks)
    excused = old - others
    return [
        change._replace(effect="changed")
        if change.kind == "check" and change.before == ABSENT and change.name in excused
        else change
        for change in changes
    ]


def hidden_regressions(found: Sequence[FaultFate], changes: Sequence[Change]) -> list[Change]:
    """New faults that moved no check, because their checks were failing already."""
    regressed = {change.name for change in changes if change.effect == "regression"}
    return [
        Change("regression", stage, "fault", fault.title, ABSENT, fault.severity, "in checks that already failed")
        for fate, stage, fault in found
        if fate == "new" and regressed.isdisjoint(fault.checks)
    ]

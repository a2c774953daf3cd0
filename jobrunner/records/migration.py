"""Gives a record that an earlier version stored the fields that it lacks. Only here are our own sentences read."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from ..base import causes
from ..base.names import subject
from . import grouping
from .results import UNRECORDED_TENSOR, Check, FailingCase, Record

_ENDED = "its process ended: "
# Only stray memory is this far off.
_WILD_ERROR = 1e6


def upgrade(record: Record) -> None:
    if "record_version" in record.model_fields_set:
        return
    entries_by_subject: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for name, check in record.failures.items():
        if check.kind is None and check.detail.startswith(_ENDED):
            check.kind = "hung" if check.detail.startswith(f"{_ENDED}hung") else "crashed"
        if cases := check.listed_cases():
            entries = check.data["failures"]
            entries_by_subject[subject(name)] += entries
            if not cases[0].errors and (error := _first_error(check, cases[0])):
                entries[0]["some_errors"] = error
            for entry, case in zip(entries, cases, strict=True):
                if exception := causes.exception_named(case.message):
                    entry.setdefault("exception", exception)
    for entries in entries_by_subject.values():
        _mark_erratic(entries)
    record.only_faults = _has_only_faults(record)


def _has_only_faults(record: Record) -> bool:
    new = [fault for fault in grouping.faults(record) if not fault.known]
    if record.status != "failed" or not new:
        return False
    # A reason that starts with the count of faults and ends with the worst one's title says nothing else.
    if record.faults and record.reason:
        return record.reason[0].isdigit() and record.reason.endswith(new[0].title)
    return not record.exit_code


def _first_error(check: Check, smallest: FailingCase) -> dict[str, float]:
    """Before each case had its errors, a check kept one: that of the first tensor of its smallest case."""
    worst, error = check.data.get("worst"), check.data.get("error")
    tensor = worst.get("tensor") if isinstance(worst, dict) else None
    if smallest.outcome != "wrong" or (tensor is None and error is None):
        return {}
    is_number = isinstance(error, int | float) and math.isfinite(error)
    return {str(tensor or UNRECORDED_TENSOR): float(str(error)) if is_number else math.inf}


def _mark_erratic(entries: Sequence[dict[str, Any]]) -> None:
    """Those of one subject's failures in which every wrong tensor is shown to hold memory that nothing wrote."""
    cases = [FailingCase(**entry) for entry in entries]
    stray = {
        tensor
        for case in cases
        for tensor, error in case.recorded_errors.items()
        if _WILD_ERROR < error < math.inf or (error == math.inf and _needs_poison(case, tensor, cases))
    }
    for entry, case in zip(entries, cases, strict=True):
        if case.recorded_errors and stray.issuperset(case.recorded_errors):
            entry["erratic"] = True


def _needs_poison(case: FailingCase, tensor: str, others: Sequence[FailingCase]) -> bool:
    """The tensor is not finite in this poisoned case, and is in the same case without the poison."""
    if case.where.get("call") != "poisoned":
        return False
    plain = {axis: value for axis, value in case.where.items() if axis != "call"}
    errors = [other.recorded_errors.get(tensor, 0) for other in others if other.where == plain]
    return min(errors, default=0) < math.inf

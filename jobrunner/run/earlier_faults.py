"""Faults that earlier attempts proved, which stand until an attempt gets far enough to speak of them. Pure."""

from ..records import grouping
from ..records.results import CHECKER_STAGES, Fault, Record


def handed_on(last: Record) -> list[Fault]:
    """What the next attempt starts with."""
    found = [fault.model_copy(update={"attempt": last.attempt}) for fault in grouping.faults(last)]
    return [fault.model_copy(update={"stale": fault.stale or last.stale}) for fault in (*found, *last.earlier_faults)]


def settled(record: Record) -> Record:
    """Without those that this attempt has found again, or has ruled out."""
    if not record.earlier_faults:
        return record
    if record.is_whole:
        return record.model_copy(update={"earlier_faults": []})
    found_again = {fault.key for fault in record.faults}
    # The checker's checks sum up many cases, and the failing one may not have run.
    cleared = set() if record.uses in CHECKER_STAGES else set(record.passing())
    standing = [
        fault
        for fault in record.earlier_faults
        if fault.key not in found_again and not (fault.checks and cleared.issuperset(fault.checks))
    ]
    if record.status != "ok":
        return record.model_copy(update={"earlier_faults": standing})
    # An `ok` that was cut short says nothing against a fault, unless something has changed since that was found.
    standing = [fault for fault in standing if not fault.stale]
    new = next((fault for fault in standing if not fault.known), None)
    if new is None:
        return record.model_copy(update={"earlier_faults": standing})
    reason = f"attempt {new.attempt} found a fault, and this one had no time to look for it again: {new.title}"
    return record.model_copy(update={"earlier_faults": standing, "status": "incomplete", "reason": reason})

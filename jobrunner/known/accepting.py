"""Writing what a stage found into a file of known faults."""

from collections.abc import Callable, Sequence

from ..base import patterns
from ..job.spec import Known
from ..records.results import FAILING_TESTS, Fault, Record
from . import matching
from .matching import Failure
from .writing import KnownFile


def accept(file: KnownFile, stage: str, record: Record, faults: Sequence[Fault], public: Callable[[str], str]) -> None:
    """Adds those of the record's `faults` that the file lacks. `public` takes the machine's paths out of a reason."""
    for fault in faults:
        if not _is_accepted(fault, record, file.entries.get(stage, {})):
            for pattern, listed in fault.accept.items():
                for entry in listed if isinstance(listed, list) else [listed]:
                    file.add(stage, pattern, entry | {"reason": public(entry["reason"])})


def remove_what_is_fixed(file: KnownFile, stage: str, record: Record) -> None:
    """An entry that outlived its fault would let it come back unseen. Only a whole record shows that it is gone."""
    if record.stale or not record.is_whole:
        return
    failures = record.failures
    outcomes = record.tests.outcomes() if record.tests else {}
    unlisted = [name for name, outcome in outcomes.items() if outcome in FAILING_TESTS and name not in failures]
    passing = record.passing()

    def is_obsolete(pattern: str, entry: Known) -> bool:
        cases = [case for name in patterns.select(failures, pattern) for case in failures[name].failing_cases()]
        if any(matching.is_about(entry, case) for case in cases) or patterns.select(unlisted, pattern):
            return False
        return bool(patterns.select(passing, pattern))

    file.remove(stage, is_obsolete)


def _is_accepted(fault: Fault, record: Record, known: dict[str, list[Known]]) -> bool:
    """A suite stores only its first failures. For the others, the file itself passes over what it has."""
    checks = record.failures
    if fault.attempt or not all(name in checks for name in fault.checks):
        return False
    return all(
        Failure(name, False, case, matching.entries_for(name, known)).excuses
        for name in fault.checks
        for case in checks[name].failing_cases()
        if case.fault in (None, fault.key)
    )

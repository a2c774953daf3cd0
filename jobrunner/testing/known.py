"""A file of known faults, read and written for a check from Python."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ..base.paths import without_paths
from ..job import known_file
from ..job.spec import Known
from ..known import entries, matching, remarks
from ..known.matching import Failure
from ..known.writing import KnownFile
from ..records.results import Check
from ..stages.checker.core import tally
from ..stages.checker.core.results import Fault

_STAGE = "check"


def read(path: Path) -> dict[str, list[Known]]:
    """A check is no stage, so the entries of all stages apply. Their patterns name the subject."""
    merged: dict[str, list[Known]] = {}
    for known in known_file.read(path.absolute()).values():
        for pattern, listed in known.items():
            merged.setdefault(pattern, []).extend(listed)
    return merged


class Excused:
    def __init__(self, checks: Mapping[str, tally.Check], known: Mapping[str, Sequence[Known]]) -> None:
        self.failures = [
            Failure(name, False, case, matching.entries_for(name, known))
            for name, check in checks.items()
            for case in Check(ok=check.ok, detail=check.detail, data=check.data).failing_cases()
        ]

    def checks(self) -> set[str]:
        return {each.name for each in self.failures} - {each.name for each in self.failures if not each.excuses}

    def failures_of(self, fault: Fault) -> list[Failure]:
        return [each for each in self.failures if each.case.fault == fault.key]

    def reason_for(self, fault: Fault) -> str | None:
        return matching.reason(self.failures_of(fault))

    def remarks(self) -> list[str]:
        return remarks.grown(self.failures) + remarks.unbounded(self.failures)


def add(path: Path, checks: Mapping[str, tally.Check], faults: Sequence[Fault]) -> None:
    file, found, names = KnownFile(path.absolute()), Excused(checks, {}), entries.Names(checks)
    for fault in faults:
        reason = without_paths(fault.title, [Path.home(), Path.cwd()])
        for pattern, listed in entries.accepting(found.failures_of(fault), reason, names, fault).items():
            for entry in listed:
                file.add(_STAGE, pattern, entry)
    file.save()

"""What `jobrunner.testing` hands back."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from ..base.errors import UserError
from ..base.text import count
from ..stages.checker.core import tally
from ..stages.checker.core.results import Fault, Findings, gaps_of
from ..stages.checker.core.selection import NO_SUCH_CHECK

if TYPE_CHECKING:
    from ..job.spec import Known

KnownPath = str | os.PathLike[str] | None


def read_known(path: KnownPath) -> "dict[str, list[Known]]":
    """The entries of every stage, by pattern. Raises ValueError."""
    if path is None:
        return {}
    from . import known  # here, as only it needs pydantic and YAML

    try:
        return known.read(Path(path))
    except UserError as error:
        raise ValueError(str(error)) from None


class Report:
    """`faults` are worst first, and known ones last. `unjudged` says why it is `incomplete`, if nothing failed.

    `notes` and `not_covered` are worth reading also when it is `ok`. `sensitivity` has, by dtype, the least relative
    error that would have failed an ordinary call.
    """

    def __init__(self, name: str, findings: Findings, entries: "dict[str, list[Known]] | None" = None) -> None:
        self.name = name
        self.checks = tally.checks(findings.results)
        self.faults = findings.ranked_faults()
        self.notes = findings.notes
        self.not_covered = gaps_of({"": findings})
        self.sensitivity = findings.sensitivity
        self.unjudged = list(findings.unjudged)
        if not self.unjudged and not any(result.outcome == "passed" or result.failed for result in findings.results):
            self.unjudged.append("nothing could be judged")
        self._selected, self._cases_cut = findings.selection.names, findings.cases_cut
        self._known_checks: set[str] = set()
        if entries:
            self._excuse(entries)
        for pattern in findings.selection.unmatched(self.checks):
            if self._cases_cut:
                self.unjudged.append(f"no case of {pattern} ran")
            else:
                self.checks[f"selected/{pattern}"] = tally.Check(False, NO_SUCH_CHECK)

    def _excuse(self, entries: "dict[str, list[Known]]") -> None:
        from . import known

        excused = known.Excused(self.checks, entries)
        self._known_checks = excused.checks()
        faults = [replace(fault, known=excused.reason_for(fault)) for fault in self.faults]
        self.faults = sorted(faults, key=lambda fault: bool(fault.known))
        self.notes = [*self.notes, *excused.remarks()]

    @property
    def _failed(self) -> dict[str, tally.Check]:
        return {name: check for name, check in self.checks.items() if not check.ok and name not in self._known_checks}

    @property
    def status(self) -> Literal["ok", "incomplete", "failed"]:
        if self._failed:
            return "failed"
        return "incomplete" if self.unjudged else "ok"

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    def assert_ok(self) -> None:
        __tracebackhide__ = True  # pytest then shows the caller's line, not this one
        if not self.ok:
            raise AssertionError(str(self))

    def accept(self, path: str | os.PathLike[str] = "known.yaml") -> None:
        """Add the faults that are not known to this file, as `jobrunner accept` would. Raises ValueError."""
        from . import known

        try:
            known.add(Path(path), self.checks, [fault for fault in self.faults if not fault.known])
        except UserError as error:
            raise ValueError(str(error)) from None

    def __repr__(self) -> str:
        lines = [f"{self.name}: {self._verdict()}"]
        for fault in self.faults:
            lines += [f"  known: {fault.title} [{fault.known}]"] if fault.known else _describe(fault)
        explained = {name for fault in self.faults for name in fault.checks}
        lines += [f"  {name}: {check.detail}" for name, check in self._failed.items() if name not in explained]
        lines += [f"  not judged: {why}" for why in self.unjudged]
        if self.ok and self.sensitivity:
            errors = ", ".join(f"{100 * share:.2g} % in {dtype}" for dtype, share in self.sensitivity.items())
            lines.append(f"  it would have seen an error of {errors}")
        lines += [f"  note: {note}" for note in self.notes]
        lines += [f"  not covered: {gap}" for gap in self.not_covered]
        return "\n".join(lines)

    def _verdict(self) -> str:
        known = sum(bool(fault.known) for fault in self.faults)
        if self._failed:
            parts = [count(len(self.faults) - known, "fault"), f"{len(self._failed)} of {len(self.checks)} checks fail"]
        else:
            parts = [f"{self.status}, {len(self.checks)} checks"]
        parts += [count(known, "known fault")] if known else []
        parts += [f"only {', '.join(self._selected)} was selected"] if self._selected else []
        parts += [f"{count(self._cases_cut, 'case')} did not run"] if self._cases_cut else []
        return "; ".join(parts)


def _describe(fault: Fault) -> list[str]:
    lines = [f"  {fault.severity}{', rare' * (fault.reach == 'rare')}: {fault.title}"]
    if fault.location:
        lines.append(f"    in {fault.location}")
    if fault.smallest:
        lines.append(f"    smallest case: {fault.smallest}")
    if fault.detail and fault.detail not in fault.title:
        lines.append(f"    {fault.detail}")
    if fault.why_no_reproducer:
        lines.append(f"    no reproducer: {fault.why_no_reproducer}")
    return lines + [f"    {line}" for line in fault.traceback.splitlines()]

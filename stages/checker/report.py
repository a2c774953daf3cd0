"""What `jobrunner.testing` hands back."""

from . import tally
from .results import Fault, Findings, gaps_of
from .selection import NO_SUCH_CHECK


class Report:
    """`faults` are worst first. `notes` and `not_covered` are worth reading also when it is `ok`."""

    def __init__(self, name: str, findings: Findings) -> None:
        self.name = name
        self.checks = tally.checks(findings.results)
        for pattern in findings.selection.unmatched(self.checks):
            self.checks[f"selected/{pattern}"] = tally.Check(False, NO_SUCH_CHECK)
        self._selected = findings.selection.names
        self.faults = findings.ranked_faults()
        self.notes = findings.notes
        self.not_covered = gaps_of({"": findings})
        self._passed = sum(result.outcome == "passed" for result in findings.results)

    @property
    def ok(self) -> bool:
        return self._passed > 0 and all(check.ok for check in self.checks.values())

    def assert_ok(self) -> None:
        __tracebackhide__ = True  # pytest then shows the caller's line, not this one
        if not self.ok:
            raise AssertionError(str(self))

    def __repr__(self) -> str:
        failed = {name: check for name, check in self.checks.items() if not check.ok}
        lines = [f"{self.name}: {self._verdict(len(failed))}"]
        for fault in self.faults:
            lines += _describe(fault)
        explained = {name for fault in self.faults for name in fault.checks}
        lines += [f"  {name}: {check.detail}" for name, check in failed.items() if name not in explained]
        lines += [f"  note: {note}" for note in self.notes]
        lines += [f"  not covered: {gap}" for gap in self.not_covered]
        return "\n".join(lines)

    def _verdict(self, failed: int) -> str:
        if self.ok:
            narrowed = f"; only {', '.join(self._selected)} was selected" if self._selected else ""
            return f"ok, {len(self.checks)} checks{narrowed}"
        if not failed:
            return "nothing could be judged"
        faults = f"{len(self.faults)} fault{'' if len(self.faults) == 1 else 's'}"
        return f"{faults}; {failed} of {len(self.checks)} checks fail"


def _describe(fault: Fault) -> list[str]:
    lines = [f"  {fault.severity}: {fault.title}"]
    if fault.smallest:
        lines.append(f"    smallest case: {fault.smallest}")
    if fault.detail and fault.detail not in fault.title:
        lines.append(f"    {fault.detail}")
    return lines + [f"    {line}" for line in fault.traceback.splitlines()]

"""What checking a subject yields: a result for each case, and the faults that explain the failures."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from jobrunner.base.sketches import Sketch

Outcome = Literal["running", "passed", "wrong", "crashed", "hung", "refused", "vacuous", "not run"]
Severity = Literal["wrong", "crash", "contract"]
FAILURES = ("wrong", "crashed", "hung")
SEVERITIES = ("wrong", "crash", "contract")


@dataclass
class Result:
    """What one case showed for one check. The outcome `running` only says whom to blame if the process now dies.

    `where` holds the case's axes, for narrow `known` entries. `data` is shown with a check's smallest failure, and
    `size` says which that is. `fault` is the key of the fault that explains a failure.
    """

    check: str
    outcome: Outcome
    detail: str = ""
    case: str = ""
    where: dict[str, Any] = field(default_factory=dict)
    data: dict[str, Any] = field(default_factory=dict)
    size: int = 0
    traceback: str = ""
    fault: str | None = None

    @property
    def failed(self) -> bool:
        return self.outcome in FAILURES


@dataclass(frozen=True)
class Reproducer:
    """A script's text. If `tensors` is set, it is a file from `torch.save` that belongs beside the script."""

    script: str
    tensors: bytes | None = None


@dataclass
class Fault:
    """One cause of failing checks. `key` is the same for the same fault in another release."""

    key: str
    title: str
    severity: Severity
    checks: list[str] = field(default_factory=list)
    needs: list[str] = field(default_factory=list)
    regardless: list[str] = field(default_factory=list)
    smallest: str = ""
    detail: str = ""
    traceback: str = ""
    accept: dict[str, dict[str, Any]] = field(default_factory=dict)
    reproducer: Reproducer | None = field(default=None, repr=False)


@dataclass
class Findings:
    """All that is known of one subject. `on_result` hears of each result as it is added."""

    results: list[Result] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    not_covered: list[str] = field(default_factory=list)
    sketches: list[Sketch] = field(default_factory=list)
    on_result: Callable[[Result], None] | None = field(default=None, repr=False)

    def add(self, result: Result) -> None:
        self.results.append(result)
        if self.on_result:
            self.on_result(result)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def ranked_faults(self) -> list[Fault]:
        return sorted(self.faults, key=lambda fault: SEVERITIES.index(fault.severity))

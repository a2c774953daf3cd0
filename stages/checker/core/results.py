"""What checking a subject yields: a result for each case, and the faults that explain the failures."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from jobrunner.base import patterns
from jobrunner.base.ranking import rank
from jobrunner.base.sketches import Sketch
from jobrunner.base.text import count

from .families import meaning
from .selection import Selection

Outcome = Literal["running", "passed", "wrong", "crashed", "hung", "refused", "vacuous", "not run"]
Severity = Literal["wrong", "crash", "contract"]
FAILURES = ("wrong", "crashed", "hung")


@dataclass
class Result:
    """What one case showed for one check. The outcome `running` only says whom to blame if the process now dies.

    `where` holds the case's axes, for narrow `known` entries. `data` is shown with a check's smallest failure, and
    `size` says which that is. `fault` is the key of the fault that explains a failure. `errors` has the relative
    error of each tensor that is wrong, which is infinite where no number describes it or it `is_erratic`.
    `exception` is the type of what was raised, or "fatal" for a signal or an error of the device.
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
    errors: dict[str, float] = field(default_factory=dict)
    is_erratic: bool = False
    exception: str = ""
    lacked_memory: bool = False

    @property
    def failed(self) -> bool:
        return self.outcome in FAILURES


@dataclass(frozen=True)
class Reproducer:
    """A script's text. If `tensors` is set, it is a file from `torch.save` that belongs beside the script.

    One that `is_costly` hangs or fills the device, so it is never run just to try it.
    """

    script: str
    tensors: bytes | None = None
    is_costly: bool = False


@dataclass
class Fault:
    """One cause of failing checks. `key` is the same for the same fault in another release.

    Its `known` entries name the `axes` of its cases, its checks by `patterns` where these match, and any `words`
    that tell its messages from those of other faults.
    """

    key: str
    title: str
    severity: Severity
    reach: Literal["common", "rare"] = "common"
    location: str | None = None
    checks: list[str] = field(default_factory=list)
    needs: list[str] = field(default_factory=list)
    #: Those of its needs that make it rare, in words that are the same for any function.
    rare_needs: list[str] = field(default_factory=list)
    regardless: list[str] = field(default_factory=list)
    smallest: str = ""
    detail: str = ""
    traceback: str = ""
    axes: list[str] = field(default_factory=list)
    patterns: list[str] = field(default_factory=list)
    words: str = ""
    known: str | None = None
    reproducer: Reproducer | None = field(default=None, repr=False)
    why_no_reproducer: str = ""


@dataclass
class Findings:
    """All that is known of one subject's selected checks. `on_result` and `on_fault` hear of each as it is added."""

    results: list[Result] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    not_covered: list[str] = field(default_factory=list)
    sketches: list[Sketch] = field(default_factory=list)
    on_result: Callable[[Result], None] | None = field(default=None, repr=False)
    on_fault: Callable[[Fault], None] | None = field(default=None, repr=False)
    selection: Selection = field(default_factory=Selection)
    #: The names of all checks that were reported, and whether each has failed.
    has_failed: dict[str, bool] = field(default_factory=dict)
    #: How many cases of each family were not run, by the reason.
    cut: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    cases_run: int = 0
    #: By dtype, the least relative error that would have failed the plain case.
    sensitivity: dict[str, float] = field(default_factory=dict)
    #: Why the subject cannot be called ok, even if nothing failed.
    unjudged: list[str] = field(default_factory=list)

    def add(self, result: Result) -> None:
        if self.selection.has(result.check):
            self._keep(result)

    def add_unfinished(
        self, check: str, outcome: Outcome, detail: str, traceback: str = "", data: dict[str, Any] | None = None
    ) -> None:
        """It is kept whatever is selected, as a selected check may be among those that were never reached."""
        self._keep(Result(check, outcome, detail, traceback=traceback, data=data or {}))

    def leave_unjudged(self, why: str) -> None:
        if why not in self.unjudged:
            self.unjudged.append(why)

    @property
    def cases_cut(self) -> int:
        return sum(families.total() for families in self.cut.values())

    def add_fault(self, fault: Fault) -> None:
        """It takes the place of an earlier description with the same key."""
        self.faults = list({each.key: each for each in (*self.faults, fault)}.values())
        if self.on_fault and (shown := self._as_shown(fault)):
            self.on_fault(shown)

    def _keep(self, result: Result) -> None:
        self.results.append(result)
        self.has_failed[result.check] = self.has_failed.get(result.check, False) or result.failed
        if self.on_result:
            self.on_result(result)

    def _is_shown(self, check: str) -> bool:
        return self.selection.has(check) or check in self.has_failed

    def _as_shown(self, fault: Fault) -> Fault | None:
        if not self.selection.names:
            return fault
        checks = list(filter(self._is_shown, fault.checks))
        return replace(fault, checks=checks) if checks else None

    def has_failed_besides(self, known: Sequence[str]) -> bool:
        """Whether a check has failed that none of these patterns matches."""
        failing = (check for check, has_failed in self.has_failed.items() if has_failed)
        return any(not any(patterns.matches(check, pattern) for pattern in known) for check in failing)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def ranked_faults(self) -> list[Fault]:
        shown = filter(None, map(self._as_shown, self.faults))
        return sorted(shown, key=lambda fault: rank(fault.severity, fault.reach))


def gaps_of(namesakes: Mapping[str, Findings]) -> list[str]:
    """What one subject's findings do not cover. A gap that only some of them have begins with their labels."""
    labels_by_gap: dict[str, list[str]] = defaultdict(list)
    cut: dict[str, Counter[str]] = defaultdict(Counter)
    for label, findings in namesakes.items():
        for gap in dict.fromkeys(findings.not_covered):
            labels_by_gap[gap].append(label)
        for reason, families in findings.cut.items():
            cut[reason] += families
    labelled = [label for label in namesakes if label]
    gaps = [
        f"{', '.join(labels)}: {gap}" if all(labels) and len(labels) < len(labelled) else gap
        for gap, labels in labels_by_gap.items()
    ]
    return gaps + [describe_cut(reason, families) for reason, families in cut.items()]


def describe_cut(reason: str, families: Counter[str]) -> str:
    return f"{count(families.total(), 'case')} did not run, as {reason}: {', '.join(map(meaning, families))}"

"""The parts of a comparison."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from ..base.sketches import State
from ..records.results import FailureKind, Fault, Results

Effect = Literal["regression", "newly judged failure", "newly judged", "fixed", "better", "changed", "not compared"]
Kind = Literal["stage", "claim", "check", "test", "metric", "numbers"]
Fate = Literal["new", "grown", "fixed", "still there", "newly judged", "not checked again"]
#: Of a case that fails in the new run. Gravest first.
Standing = Literal["new", "grown", "newly judged", "like an old one", "not compared", "as before"]
NumbersState = State | Literal["within tolerance"]
#: The effects that make `compare` exit 1.
FAILING_EFFECTS: tuple[Effect, ...] = ("regression", "newly judged failure")
ABSENT = "absent"


@dataclass(frozen=True)
class Run:
    """`label` tells it from the other runs that are shown with it."""

    label: str
    results: Results


class Change(NamedTuple):
    effect: Effect
    stage: str
    kind: Kind
    name: str
    before: str
    after: str
    detail: str = ""
    #: It is a check or test that failed in the base, and was not known there.
    had_failed: bool = False


class Condition(NamedTuple):
    """Something besides the upstream that could explain a change. `kind` is empty if `name` says it all."""

    name: str
    kind: Literal["", "file", "input", "variable", "setting"] = ""

    def __str__(self) -> str:
        return f"{self.kind} {self.name}" if self.kind else self.name


class Difference(NamedTuple):
    """Without `stages`, it is of the whole run."""

    what: Condition
    before: str
    after: str
    stages: tuple[str, ...] = ()


class Case(NamedTuple):
    """A failing case of a check or test. Unless it `is_listed` in the check's data, it stands for the whole check.

    `id` is what the check's `passed` would have for it.
    """

    check: str
    outcome: FailureKind
    where: dict[str, Any]
    errors: dict[str, float]
    message: str = ""
    fault: str | None = None
    id: str = ""
    is_listed: bool = False
    names_every_tensor: bool = False
    exception: str = ""
    is_erratic: bool = False


class CaseFate(NamedTuple):
    """`case` fails in the new run. `old` is the same case in the base, if it failed there."""

    standing: Standing
    case: Case
    old: Case | None
    why: str

    @property
    def is_regression(self) -> bool:
        return self.standing in ("new", "grown")

    @property
    def described(self) -> str:
        place = " ".join(f"{axis}={value}" for axis, value in self.case.where.items())
        return ": ".join(filter(None, (place or self.case.check, self.why)))


class FaultFate(NamedTuple):
    """`fault` is as the new run has it, or else as the base had it. `detail` says how it has grown."""

    fate: Fate
    stage: str
    fault: Fault
    detail: str = ""


class Rename(NamedTuple):
    """`is_guess`: the two names are only alike."""

    stage: str
    before: str
    after: str
    is_guess: bool


class Drift(NamedTuple):
    """How the numbers of one kernel, module, optimizer or metric moved. Without `subject`, it is of a whole stage.

    `cases` counts them by state. `size` is the relative change, if `state` is `changed` and a number describes it.
    """

    stage: str
    subject: str
    state: NumbersState
    cases: dict[State, int]
    size: float | None
    detail: str
    is_metric: bool = False


@dataclass
class Comparison:
    """With `fail_on_change`, it passes only if numbers were compared, and none changed. `cases` is by stage."""

    base: Run
    new: Run
    fail_on_change: bool = False
    differences: list[Difference] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    cases: dict[str, list[CaseFate]] = field(default_factory=dict)
    faults: list[FaultFate] = field(default_factory=list)
    renames: list[Rename] = field(default_factory=list)
    drifts: list[Drift] = field(default_factory=list)
    unchanged: Counter[Kind] = field(default_factory=Counter)

    def having(self, *effects: Effect) -> list[Change]:
        return [change for change in self.changes if change.effect in effects]

    def faults_that_are(self, *fates: Fate) -> list[FaultFate]:
        return [each for each in self.faults if each.fate in fates]

    @property
    def regressed(self) -> bool:
        return any(change.effect == "regression" for change in self.changes)

    @property
    def drifted(self) -> bool:
        return any(drift.state == "changed" for drift in self.drifts)

    @property
    def lacks_numbers(self) -> bool:
        """It was asked to fail on changed numbers, and could compare none."""
        return self.fail_on_change and all(drift.state == "not comparable" for drift in self.drifts)

    @property
    def passes(self) -> bool:
        return not (self.having(*FAILING_EFFECTS) or self.lacks_numbers or (self.fail_on_change and self.drifted))

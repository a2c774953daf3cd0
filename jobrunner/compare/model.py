"""The parts of a comparison."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ..base.sketches import State
from ..records.results import Fault, Results

Effect = Literal["regression", "fixed", "better", "changed", "not compared"]
Kind = Literal["stage", "claim", "fault", "check", "test", "metric", "numbers"]
Fate = Literal["new", "fixed", "still there", "not checked before", "not checked again"]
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


class Difference(NamedTuple):
    """Something besides the upstream that could explain a change. Without `stages`, it is of the whole run."""

    what: str
    before: str
    after: str
    stages: tuple[str, ...] = ()


class FaultFate(NamedTuple):
    """`fault` is as the new run has it, or else as the base had it."""

    fate: Fate
    stage: str
    fault: Fault


class Rename(NamedTuple):
    """`is_guess`: the two names are only alike."""

    stage: str
    before: str
    after: str
    is_guess: bool


class Drift(NamedTuple):
    """How the numbers of one kernel, module or optimizer moved. Without `subject`, it is of a whole stage.

    `cases` counts them by state. `size` is the relative change, which is None unless `state` is `changed`.
    """

    stage: str
    subject: str
    state: State
    cases: dict[State, int]
    size: float | None
    detail: str


@dataclass
class Comparison:
    base: Run
    new: Run
    differences: list[Difference] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    faults: list[FaultFate] = field(default_factory=list)
    renames: list[Rename] = field(default_factory=list)
    drifts: list[Drift] = field(default_factory=list)
    unchanged: Counter[Kind] = field(default_factory=Counter)

    def having(self, *effects: Effect) -> list[Change]:
        return [change for change in self.changes if change.effect in effects]

    def faults_that_are(self, fate: Fate) -> list[FaultFate]:
        return [each for each in self.faults if each.fate == fate]

    @property
    def regressed(self) -> bool:
        return any(change.effect == "regression" for change in self.changes)

    @property
    def drifted(self) -> bool:
        return any(drift.state == "changed" for drift in self.drifts)

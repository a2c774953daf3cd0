"""The parts of a comparison."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ..records.results import Results

Effect = Literal["regression", "fixed", "better", "changed", "not compared"]
Kind = Literal["stage", "claim", "check", "test", "metric"]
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


@dataclass
class Comparison:
    base: Run
    new: Run
    differences: list[Difference] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    unchanged: Counter[Kind] = field(default_factory=Counter)

    def having(self, *effects: Effect) -> list[Change]:
        return [change for change in self.changes if change.effect in effects]

    @property
    def regressed(self) -> bool:
        return any(change.effect == "regression" for change in self.changes)

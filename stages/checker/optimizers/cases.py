"""An optimizer's case: a run to start from, the edits that set it apart, and the relation that must hold in it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar

from ..core.cases import Case, Variation
from ..core.results import Outcome
from ..faults.failures import CaseResult, Defect, Symptom, amount_off
from .scenario import MATRIX, Scenario, Shape
from .subject import Subject

if TYPE_CHECKING:
    from .planner import Planner
    from .reproducer import Script

#: A run has at most this many steps. Shrinking lowers it.
MOST_STEPS = 200
#: An optimizer that is off at ordinary settings is off by up to this many times as much at harder ones.
LIKE_ORDINARY = 10
NOT_FINITE = "the weights become NaN or infinite"


@dataclass(frozen=True, kw_only=True)
class Edit(Variation):
    """It sets `fields` of the scenario, lays `options` over its own, takes back those in `unset`, and adds `shapes`.

    An edit may override an earlier one, of which it is a special case. A fault of the earlier then explains both.
    """

    phrase: str = ""
    cause: str = ""
    is_rare: bool = False
    oddness: float = 0
    where: Mapping[str, Any] = field(default_factory=dict, compare=False)
    #: A clear error is a fair answer to it.
    may_refuse: bool = False
    #: Its relation's own words say it, so the title of a wrong result does not.
    is_implied: bool = False

    fields: Mapping[str, Any] = field(default_factory=dict, hash=False)
    options: Mapping[str, Any] = field(default_factory=dict, hash=False)
    unset: tuple[str, ...] = ()
    shapes: tuple[Shape, ...] = ()

    growth: ClassVar[float] = LIKE_ORDINARY

    def axes(self) -> dict[str, Any]:
        return dict(self.where)

    def apply(self, scenario: Scenario) -> Scenario:
        options = {key: value for key, value in {**scenario.options, **self.options}.items() if key not in self.unset}
        return replace(scenario, options=options, shapes=(*scenario.shapes, *self.shapes), **self.fields)


@dataclass(frozen=True)
class Relation(ABC):
    @abstractmethod
    def cases(self, planner: "Planner") -> Iterable["OptimizerCase"]: ...

    @abstractmethod
    def check(self, subject: Subject, case: "OptimizerCase", result: CaseResult) -> CaseResult:
        """`result` has the case's names, and has passed. The case may have lost any of its edits."""

    @abstractmethod
    def script(self, script: "Script") -> list[str]:
        """The lines of a reproducer that follow its inputs."""

    def rounding(self, subject: Subject, case: "OptimizerCase", result: CaseResult) -> float | None:
        """The share of the update that rounding explains, if it is to be sketched."""
        return None


@dataclass(frozen=True, kw_only=True)
class OptimizerCase(Case):
    """`family` is its check's name without the optimizer's, and `label` its own name within that check."""

    relation: Relation
    start: Scenario
    label: str = field(default="", compare=False)
    #: Axes that no edit sets.
    where: Mapping[str, Any] = field(default_factory=dict, compare=False)
    #: Set if planning has already shown that running the case would tell nothing.
    settled: tuple[Outcome, str] | None = field(default=None, compare=False)

    @property
    def title(self) -> str:
        return f"{self.family}: {self.label}" if self.label else self.family

    @property
    def scenario(self) -> Scenario:
        scenario = self.start
        for edit in self.each(Edit):
            scenario = edit.apply(scenario)
        return replace(scenario, shapes=scenario.shapes or (MATRIX,), steps=min(scenario.steps, self.sizes["steps"]))

    def named(self, family: str, label: str, *edits: Edit) -> "OptimizerCase":
        return replace(self, family=family, label=label, variations=(*self.variations, *edits))

    def announced(self, subject_label: str) -> CaseResult:
        where = {**self.where, **{axis: value for edit in self.variations for axis, value in edit.axes().items()}}
        check = f"{self.family}/{subject_label}"
        return CaseResult(check, "running", case=self.label, where=where, origin=self, aspect="update")


def vacuous(result: CaseResult, why: str) -> CaseResult:
    return replace(result, outcome="vacuous", detail=why, defects=(), errors={})


def broken(result: CaseResult, symptom: Symptom, statement: str, detail: str) -> CaseResult:
    """A failure that no number describes."""
    return result.wrong(symptom, [Defect("update", statement, detail)], errors={})


def measured(
    result: CaseResult, symptom: Symptom, error: float, allowed: float, detail: str, statement: str = ""
) -> CaseResult:
    """Wrong if the relative error of the update is above its limit."""
    result = replace(result, detail=detail, data={"error": float(f"{error:.4g}"), "allowed": float(f"{allowed:.4g}")})
    if error <= allowed:
        return result
    is_finite = math.isfinite(error)
    statement = statement or (f"updates are {amount_off(error)}" if is_finite else NOT_FINITE)
    excess = error / allowed if allowed else math.inf
    return result.wrong(symptom, [Defect("update", statement, detail, error, excess, is_finite)])

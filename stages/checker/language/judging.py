"""One case, in a worker: both sides of its relation, and whether they are as close as the model's rounding allows."""

import math
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from ...internals.launches import Launches
from ..core import errors
from ..faults import locations
from ..faults.failures import CaseResult, Defect, Symptom, amount
from ..kernels.arguments.recipes import DTYPES
from ..numerics.compare import GROSS, Blind, margin_for
from ..numerics.rounding import TF32_ROUNDOFF, roundoff
from .calls import distance
from .model import Model
from .relations import RELATIONS
from .relations.relation import LanguageCase, Tensors

OFF = Symptom("numbers")
_SAMPLES_OF_ROUNDING, _FURTHER_DRAWS = 3, 2
_STATES_A_LIMIT = re.compile(r"support|implemented|compatible|not used by the model|make sure to use")
_HAS_OTHER_ARGUMENTS = re.compile(r"forward\(\) got an unexpected keyword argument|__init__\(\) missing")


@dataclass(frozen=True)
class Comparison:
    tensor: str
    error: float
    limit: float

    @property
    def is_wrong(self) -> bool:
        return self.error > self.limit


@dataclass(frozen=True)
class Evidence:
    """What a reproducer needs to see the same."""

    limit: float
    is_coarse: bool


def announcement(name: str, case: LanguageCase) -> CaseResult:
    where = {"dtype": case.dtype} | {axis: to for each in case.variations for axis, to in each.axes().items()}
    check = f"{case.relation}/{name}/{case.dtype}"
    return CaseResult(
        check, "running", case=case.name or "plain", where=where, size=len(where), aspect=case.relation, origin=case
    )


def judge(name: str, model: Model, case: LanguageCase) -> Iterator[CaseResult]:
    """The announcement, and then the result."""
    announced = replace(announcement(name, case), location=_location(model))
    yield announced
    try:
        with model.in_dtype(case.dtype), warnings.catch_warnings(action="ignore"):  # a test may make them errors
            result = _Examination(model, case).result(announced)
    except Exception as error:
        result = _after_an_error(announced, error, () if model.subject.is_private else None)
    yield result


def _location(model: Model, path: str = "") -> str | None:
    """Of the module at this path, or of the nearest around it that is not torch's own."""
    parts = path.split(".") if path else ["module"] * bool(model.own)
    kinds = (type(model.module.get_submodule(".".join(parts[:depth]))) for depth in range(len(parts), -1, -1))
    return locations.of_callable(next((kind for kind in kinds if not kind.__module__.startswith("torch.")), None))


def _after_an_error(announced: CaseResult, error: Exception, withheld: tuple[()] | None) -> CaseResult:
    if errors.is_out_of_memory(error):
        return replace(announced, outcome="not run", detail=errors.NO_MEMORY, lacked_memory=True)
    if isinstance(error, OSError) and error.errno:  # such as a full disk
        return replace(announced, outcome="not run", detail=errors.describe(error, withheld))
    # A check of shapes deep inside a model is raised on purpose too, but is no refusal of what the caller asked.
    is_refusal = errors.is_refusal(error) and _STATES_A_LIMIT.search(f"{type(error).__name__} {error}".lower())
    if is_refusal or _HAS_OTHER_ARGUMENTS.search(str(error)):
        return replace(announced, outcome="refused", detail=errors.describe(error, withheld))
    return announced.raised(error, RELATIONS[announced.aspect].culprit, withheld)


class _Examination:
    def __init__(self, model: Model, case: LanguageCase) -> None:
        self.model, self.relation = model, RELATIONS[case.relation]
        self.inputs = self.relation.inputs(case, model.traits)
        self.unit = roundoff(DTYPES[self.relation.arithmetic or case.dtype])
        #: By tensor, the relative error that rounding alone brings about.
        self._noise: dict[str, float] = {}
        self.is_coarse = self.unit > roundoff(DTYPES["fp32"])

    def result(self, announced: CaseResult) -> CaseResult:
        """Rounding may tip a token over to another expert, so a failure counts only if other tokens show it too.

        In fp32 that is so rare that one of the further draws will do. In 16 bits it takes them all.
        """
        compared = self._compare(draw=0)
        wrong = [each for each in compared if each.is_wrong]
        recurrences: Counter[str] = Counter()
        needed = _FURTHER_DRAWS if self.is_coarse else 1
        for draw in range(1, 1 + _FURTHER_DRAWS) if wrong else ():
            compared = self._compare(draw)
            recurrences.update(each.tensor for each in compared if each.is_wrong)
            if confirmed := [each for each in wrong if recurrences[each.tensor] >= needed]:
                return self._failure(announced, confirmed[0])
        if compared[-1].is_wrong or (wrong and not self.is_coarse):
            return replace(announced, outcome="vacuous", detail="it failed for some made-up tokens, and not for others")
        return self._success(announced, compared[-1])

    def _success(self, announced: CaseResult, last: Comparison) -> CaseResult:
        if math.isnan(last.limit):
            return replace(announced, outcome="vacuous", detail=f"its {last.tensor} are 0")
        if last.limit >= (1 if last.error < GROSS / 2 else GROSS):
            return replace(announced, outcome="vacuous", detail=f"it {Blind.TOO_WIDE}")
        detail = f"relative error {last.error:.2g} ({last.limit:.2g} allowed)"
        return replace(announced, outcome="passed", detail=detail, data=_figures(last))

    def _failure(self, announced: CaseResult, wrong: Comparison) -> CaseResult:
        is_finite = math.isfinite(wrong.error)
        statement = f"{self.relation.culprit} gives NaN, infinity or another shape as the {wrong.tensor}"
        if is_finite:
            statement = self.relation.statement.format(tensor=wrong.tensor, amount=amount(wrong.error))
        detail = f"the {wrong.tensor}: relative error {wrong.error:.3g}, where rounding allows {wrong.limit:.2g}"
        defect = Defect(
            wrong.tensor,
            statement,
            detail if is_finite else f"the {wrong.tensor}: not finite, or of another shape",
            error=float(f"{wrong.error:.3g}"),
            excess=wrong.error / wrong.limit,
            is_finite=is_finite,
            evidence=Evidence(wrong.limit, self.is_coarse),
        )
        location = _location(self.model, wrong.tensor.partition(" of ")[2])
        return announced.wrong(OFF, [defect], data=_figures(wrong) if is_finite else {}, location=location)

    def _compare(self, draw: int) -> list[Comparison]:
        """The limits start at one rounding. They are measured, at the cost of passes, only while one is broken."""
        launches = Launches()
        with launches.watching():
            expected = self.model.run(self.relation, self.inputs, draw, unusual=False)
            found = self._distances(self.model.run(self.relation, self.inputs, draw, unusual=True), expected)
        unit = max(self.unit, TF32_ROUNDOFF) if launches.uses_tf32 else self.unit
        margin, noise = margin_for(unit, has_reference=True), self._noise
        for name, each in expected.items():
            noise.setdefault(name, unit if each.any() else math.nan)
        samples = self._samples_of_rounding(expected, unit) if not draw else iter(())
        while broken := [name for name, error in found.items() if margin * noise[name] < error < math.inf]:
            if (sample := next(samples, None)) is None:
                break
            noise |= {name: sample[name] for name in broken if noise[name] < sample.get(name, 0) < math.inf}
        return [Comparison(name, error, margin * noise[name]) for name, error in found.items()]

    def _samples_of_rounding(self, expected: Tensors, unit: float) -> Iterator[dict[str, float]]:
        run, relation = partial(self.model.run, self.relation, draw=0), self.relation
        if relation.control:
            easier = relation.control(self.inputs, self.model.traits)
            yield self._distances(run(easier, unusual=True), run(easier, unusual=False))
        for seed in range(_SAMPLES_OF_ROUNDING):
            with self.model.rounding(unit, seed):
                moved = run(self.inputs, unusual=False)
            yield self._distances(moved, expected)

    def _distances(self, found: Tensors, expected: Tensors) -> dict[str, float]:
        return {name: distance(found[name], each, self.is_coarse) for name, each in expected.items() if name in found}


def _figures(comparison: Comparison) -> dict[str, float]:
    return {"error": float(f"{comparison.error:.3g}"), "allowed": float(f"{comparison.limit:.3g}")}

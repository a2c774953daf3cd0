"""From many failing cases to their few causes.

Each variation and size of a failing case is put back, and stays so if the same failure remains. Those that are left
are what the fault needs. Then the sizes are made smaller. Another failure belongs to the same fault if it has the same
symptom and those needs, and none of its other variations is seen to matter.
"""

import math
from collections.abc import Generator, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol, TypeVar

from ..core.cases import UNMOVED, Case, Variation
from ..core.investigation import Reply, Task
from .failures import CaseResult, Defect, has_passed

Found = TypeVar("Found")
Search = Generator[list[Task], list[Reply], Found]
_TRIES_FOR_AN_IDLE_SIZE = 2
# Sizes up to this one have faults of their own, and results that are rightly constant.
_DEGENERATE = 1
# A small bias crosses the limit wherever that is tight. Its error is then the same, within this factor.
_SAME_BIAS = 2


class Cases(Protocol):
    """What the search needs of a subject."""

    def plain(self, dtype: str | None = None) -> Case:
        """By default in the subject's first dtype."""

    def smaller(self, case: Case, name: str) -> list[Case]:
        """The valid cases in which only this size is smaller, smallest first."""

    def contrasts(self, failure: CaseResult) -> Iterable[tuple[Variation, Variation]]:
        """Conditions that even the plain case has, such as a flag that is on, each with the variation that lifts it."""

    def run(self, case: Case) -> Search[Sequence[CaseResult] | None]:
        """None if there is no time left."""


@dataclass(eq=False)
class Cause:
    """`example` is the failure with only what it needs, and `smallest` the same at the smallest sizes."""

    example: CaseResult
    smallest: CaseResult
    sizes: dict[str, int]
    needs_dtype: bool = False
    #: Conditions of the plain case without which the example passes.
    conditions: list[Variation] = field(default_factory=list)
    #: The variations and sizes that the example was not tried without.
    untried: set[Variation | str] = field(default_factory=set)
    #: When it was run again, it passed; or else its error was another.
    is_unsteady: bool = False
    varies: bool = False
    failures: list[CaseResult] = field(default_factory=list)

    @property
    def variations(self) -> tuple[Variation, ...]:
        return self.example.origin.variations

    @property
    def is_rare(self) -> bool:
        return any(variation.is_rare for variation in (*self.variations, *self.conditions))

    @property
    def is_erratic(self) -> bool:
        """Whether the size of its errors is a matter of chance."""
        return self.is_unsteady or self.varies or any(variation.is_erratic for variation in self.variations)

    @property
    def tensors(self) -> set[Hashable]:
        alike = (each for each in (self.example, *self.failures) if each.signature == self.example.signature)
        return {tensor for each in alike for tensor in each.tensors}

    @property
    def key(self) -> tuple[str, ...]:
        example = self.example
        key = [example.signature[0], example.symptom.key or example.symptom.name]
        if example.symptom.names_its_cause:
            return tuple(key)
        needs = sorted({variation.cause for variation in (*self.variations, *self.conditions)})
        is_exact = example.origin.runs_once  # no other size can be tried
        needs += [f"{name} of {size}" if size <= _DEGENERATE or is_exact else name for name, size in self.sizes.items()]
        if self.needs_dtype and not example.defects[0].is_finite:
            needs = ["overflow in 16 bits"]
        return (*key, *(needs or ["16 bits"] * self.needs_dtype))


def _grown(failure: CaseResult, simpler: CaseResult, growth: float) -> set[Hashable]:
    """The tensors whose error is over `growth` times the simpler failure's. If it must not move, also those under.

    An old fault keeps its relative error under a factor, and its absolute one under an added term. So both must grow.
    """

    def has_grown(now: Defect, before: Defect) -> bool:
        if growth == UNMOVED:
            return max(now.error, before.error) > growth * min(now.error, before.error)
        return now.error > growth * before.error and now.error * now.scale > growth * before.error * before.scale

    earlier = {defect.tensor: defect for defect in simpler.defects if growth < math.inf}
    return {each.tensor for each in failure.defects if each.tensor in earlier and has_grown(each, earlier[each.tensor])}


def _is_rare(case: Case) -> bool:
    return any(variation.is_rare for variation in case.variations)


class Explainer:
    """`tries` bounds the further cases for each cause: on a GPU, each may compile a kernel."""

    def __init__(self, cases: Cases, tries: int) -> None:
        self.cases, self.tries = cases, tries
        self.ledger: dict[Case, Sequence[CaseResult]] = {}
        self.causes: list[Cause] = []
        self._tries_left, self._all_tries_left = 0, 6 * tries

    def explain(self, failing: Iterable[Case]) -> Search[None]:
        """Of cases in the ledger."""
        for case in sorted(failing, key=self._complexity):
            of_forward: Cause | None = None
            for failure in self._failures(case):
                cause = of_forward if of_forward and failure.symptom.is_inherited else (yield from self._find(failure))
                cause.failures.append(failure)
                if failure.aspect == "forward":
                    of_forward = cause

    def _failures(self, case: Case) -> list[CaseResult]:
        return [result for result in self.ledger.get(case, ()) if result.failed]

    def _was_judged(self, case: Case, aspect: str) -> bool:
        return has_passed(self.ledger, case, aspect) or any(each.aspect == aspect for each in self._failures(case))

    def _resized(self, case: Case) -> dict[str, int]:
        """But for a size that a variation sets."""
        varied = {axis for variation in case.variations for axis in variation.axes()}
        return {name: size for name, size in case.sizes_unlike(self.cases.plain()).items() if name not in varied}

    def _complexity(self, case: Case) -> tuple[float | str, ...]:
        """The most ordinary failure is followed up first, and gives its fault the title."""
        failures, resized = self._failures(case), self._resized(case)
        shows_chance = any(each.is_erratic for each in case.variations) and not failures[0].defects[0].is_finite
        return (
            not (shows_chance and len(case.variations) == 1),
            _is_rare(case),
            all(failure.is_slight for failure in failures),
            len(case.variations) + len(resized),
            case.dtype != self.cases.plain().dtype,
            min(resized.values(), default=math.inf) <= _DEGENERATE,
            sum(variation.oddness for variation in case.variations),
            failures[0].size,
            f"{case.dtype} {case.name}",
        )

    def _find(self, failure: CaseResult) -> Search[Cause]:
        """A tensor that no known cause accounts for is followed up, though others in the same case are known."""
        possible = [cause for cause in self.causes if self._could_explain(cause, failure)]
        unexplained = failure.tensors.difference(*(cause.tensors for cause in possible))
        for cause in possible:
            if failure.symptom.names_its_cause or (not unexplained and cause.tensors & failure.tensors):
                return cause
        return (yield from self._follow_up(failure.about(unexplained)))

    def _could_explain(self, cause: Cause, failure: CaseResult) -> bool:
        case, example = failure.origin, cause.example
        if failure.signature != example.signature:
            return False
        if failure.symptom.names_its_cause:
            return _is_rare(case) or not cause.is_rare
        if example.origin.runs_once and case.dimensions != example.origin.dimensions:
            return False
        if any(each.is_erratic for each in cause.variations) and not failure.defects[0].is_finite:
            return True
        if self._are_one_bias(failure, example):
            return True
        needed, resized = {variation.cause for variation in cause.variations}, self._resized(case)
        has_needs = (
            needed <= {variation.cause for variation in case.variations}
            and all(name in resized and self._is_on_its_side(cause, name, resized[name]) for name in cause.sizes)
            and all(failure.where.get(axis, to) == to for each in cause.conditions for axis, to in each.axes().items())
            and not (cause.needs_dtype and case.dtype == self.cases.plain().dtype)
        )
        others = [variation for variation in case.variations if variation.cause not in needed]
        is_more_ordinary = _is_rare(example.origin) and not _is_rare(case)
        return has_needs and not is_more_ordinary and not any(self._matters(each, failure, cause) for each in others)

    def _are_one_bias(self, failure: CaseResult, example: CaseResult) -> bool:
        """Then the case that has only what both share is as far off, if within its limit."""
        if not (failure.is_slight and example.is_slight) or _grown(failure, example, _SAME_BIAS):
            return False
        shared = [each for each in failure.origin.variations if each in example.origin.variations]
        results = self.ledger.get(self.cases.plain(failure.origin.dtype).varied(*shared), ())
        least = min(defect.error for defect in (*failure.defects, *example.defects)) / _SAME_BIAS
        return any(each.aspect == failure.aspect and each.data.get("error", 0) > least for each in results)

    def _is_on_its_side(self, cause: Cause, name: str, size: int) -> bool:
        """A size of 0 or 1 has faults of its own, unless other small sizes fail as well."""
        if min(cause.sizes[name], size) > _DEGENERATE or cause.sizes[name] == size:
            return True
        least = min(each.origin.sizes[name] for each in (cause.example, *cause.failures))
        return size == _DEGENERATE < cause.sizes[name] and least < self.cases.plain().sizes[name]

    def _matters(self, variation: Variation, failure: CaseResult, cause: Cause) -> bool:
        """As far as the cases that have run can tell."""
        simpler = failure.origin.without_cause(variation.cause)
        if has_passed(self.ledger, simpler, failure.aspect):
            return not (failure.is_slight or cause.is_erratic)
        alike = [each for each in self._failures(simpler) if each.is_like(failure)]
        return not cause.is_erratic and any(_grown(failure, each, variation.growth) for each in alike)

    def _follow_up(self, failure: CaseResult) -> Search[Cause]:
        self._tries_left = 0 if failure.outcome == "hung" else self.tries
        cause = yield from self._reduce(failure)
        is_steady = not (cause.is_unsteady or cause.example.origin.runs_once or failure.outcome == "hung")
        if is_steady:
            yield from self._find_conditions(cause)
        if earlier := next((each for each in self.causes if self._is_the_same(cause, each)), None):
            if earlier.is_rare and not cause.is_rare and earlier.key == cause.key:
                vars(earlier).update(vars(cause), failures=earlier.failures)
            return earlier
        if is_steady:
            yield from self._shrink(cause)
        self.causes.append(cause)
        return cause

    def _is_the_same(self, cause: Cause, earlier: Cause) -> bool:
        example = cause.example
        if cause.is_unsteady and (earlier.is_erratic or earlier.example.origin.runs_once):
            return example.is_like(earlier.example) or cause.key == earlier.key
        # With fewer variations, a wrong gradient may turn out to follow from a forward pass that is known to be wrong.
        forward = [each for each in self._failures(example.origin) if each.aspect == "forward" != example.aspect]
        follows = example.symptom.is_inherited and any(each in earlier.failures for each in forward)
        return follows or cause.key == earlier.key

    def _results(self, case: Case, *, again: bool = False) -> Search[Sequence[CaseResult] | None]:
        if case in self.ledger and not again:
            return self.ledger[case]
        if min(self._tries_left, self._all_tries_left) <= 0 or case.runs_once:
            return None
        self._tries_left -= 1
        self._all_tries_left -= 1
        results = yield from self.cases.run(case)
        if results is not None:
            self.ledger.setdefault(case, results)
        return results

    def _failure_at(self, case: Case, like: CaseResult) -> Search[CaseResult | None]:
        results = yield from self._results(case)
        return next((each.about(like.tensors) for each in results or () if each.failed and each.is_like(like)), None)

    def _reduce(self, failure: CaseResult) -> Search[Cause]:
        case = failure.origin
        cause = Cause(failure, failure, self._resized(case))
        if (again := (yield from self._results(case, again=True))) is not None:
            alike = [each for each in again if each.failed and each.is_like(failure)]
            cause.is_unsteady, cause.varies = not alike, any(_grown(failure, each, UNMOVED) for each in alike)
        if cause.is_unsteady:
            cause.untried = {*case.variations, *cause.sizes}
            return cause

        plain = self.cases.plain(case.dtype if failure.symptom.needs_its_dtype else None)
        steps: list[Variation | str | None] = [*case.variations, *cause.sizes, None]
        for step in steps:
            case, growth = cause.example.origin, math.inf
            if isinstance(step, Variation):
                simpler, growth = case.without(step), math.inf if cause.varies else step.growth
            else:
                simpler = case.resized({step: plain.sizes[step]}) if step else replace(case, dtype=plain.dtype)
            found = yield from self._failure_at(simpler, cause.example)
            if found:
                grown = _grown(cause.example, found, growth)
                cause.example = cause.smallest = cause.example.about(grown) if grown else found
            elif step is None:
                cause.needs_dtype = has_passed(self.ledger, simpler, failure.aspect)
            elif not self._was_judged(simpler, failure.aspect):
                cause.untried.add(step)
        cause.sizes = self._resized(cause.example.origin)
        return cause

    def _find_conditions(self, cause: Cause) -> Search[None]:
        example = cause.example
        for condition, lifting in self.cases.contrasts(example):
            self._tries_left += 1  # not at the cost of shrinking
            yield from self._results(lifted := example.origin.varied(lifting))
            if has_passed(self.ledger, lifted, example.aspect):
                cause.conditions.append(condition)

    def _shrink(self, cause: Cause) -> Search[None]:
        for name in cause.example.origin.sizes:
            smaller = self.cases.smaller(cause.smallest.origin, name)
            smaller = [case for case in smaller if not self._has_own_fault(case, name)]
            if name not in cause.sizes:
                for case in smaller[:_TRIES_FOR_AN_IDLE_SIZE]:
                    if (yield from self._shrink_to(case, cause)):
                        break
            elif cause.variations:  # otherwise the cases of sizes have tried them all
                while smaller:
                    middle = len(smaller) // 2
                    still_fails = yield from self._shrink_to(smaller[middle], cause)
                    smaller = smaller[:middle] if still_fails else smaller[middle + 1 :]

    def _shrink_to(self, case: Case, cause: Cause) -> Search[bool]:
        """Not to a near miss, which a script could pass by chance."""
        found = yield from self._failure_at(case, cause.example)
        if not found or (found.is_slight and not cause.example.is_slight):
            return False
        cause.smallest = found
        return True

    def _has_own_fault(self, case: Case, name: str) -> bool:
        """Shrinking to such a size could slide from this fault into that one."""
        plain, size = self.cases.plain(case.dtype), case.sizes[name]
        alone = plain.resized({name: size})
        if alone not in self.ledger or plain not in self.ledger:
            return size == _DEGENERATE
        if everywhere := {each.signature for each in self._failures(plain)}:
            return size == _DEGENERATE or {each.signature for each in self._failures(alone)} > everywhere
        return bool(self._failures(alone)) or not any(each.outcome == "passed" for each in self.ledger[alone][:1])

"""From many failing cases to their few causes.

Each axis of a failing case is put back to its default, and stays so if the same failure remains. The axes that are
left are what the fault needs. Then the sizes are made smaller. Any other failure that looks the same and has those
axes belongs to the same fault.
"""

from collections.abc import Callable, Generator
from dataclasses import dataclass, field, replace

from ..core.investigation import Reply, Task
from . import plan
from .evidence import CaseResult
from .inputs import GRAD_OUTPUT
from .keywords import IGNORE_INDEX
from .outline import Outline
from .patterns import PATTERNS
from .point import AS_GIVEN, HUGE_FAMILIES, Case, Change, Point
from .record import Entry

Search = Generator[list[Task], list[Reply], "Cause"]
#: Runs a case, unless the parent has no time left.
Runner = Callable[[Case], Generator[list[Task], list[Reply], Entry | None]]
_TRIES_FOR_AN_IDLE_SIZE, _MOST_FLAGS = 2, 4
# A result that is rightly constant, or all padding, at sizes this small would turn the fault into another.
_DEGENERATE = 1
_POISONED = Change("call", "poisoned")


def is_same(result: CaseResult, other: CaseResult) -> bool:
    tensors = result.failure.tensors
    return result.looks == other.looks and (not tensors or bool(tensors & other.failure.tensors))


def _is_one_whatever_it_needs(result: CaseResult) -> bool:
    """An error names its own cause. And a kernel that overwrites an input does so wherever it has made no copy."""
    return result.failure.flaw in ("raised", "died", "changed", "dtype", "idle output")


def need_of(change: Change) -> str:
    """Changes that one mistake would get wrong together have one name: a kernel that ignores strides, say."""
    if change.kind == "layout":
        return f"layout of {GRAD_OUTPUT}" if change.target == GRAD_OUTPUT else "layout"
    if change.kind == "values":
        family = PATTERNS[change.value].family
        return "large values" if family in ("shifted", "huge") else f"{family} values"
    if change.kind == "option":
        return "labels values" if change.target == IGNORE_INDEX else change.target
    if change.kind in ("absent", "call"):
        return "earlier calls" if change.value == "repeat" else f"{change.kind} {change.value}"
    return "earlier calls" if change.kind == "after" else change.kind


@dataclass
class Cause:
    """`example` is the failure with only the needed axes, and `smallest` the same at the smallest sizes."""

    example: CaseResult
    smallest: CaseResult
    changes: tuple[Change, ...] = ()
    sizes: dict[str, int] = field(default_factory=dict)
    needs_dtype: bool = False
    needs_first_call: bool = False
    #: The case passed when it was run again.
    is_unsteady: bool = False
    #: Flags that the plain call switches on, and without which the example passes.
    flags: list[str] = field(default_factory=list)
    failures: list[CaseResult] = field(default_factory=list)

    @property
    def tensors(self) -> set[str]:
        alike = (each for each in (self.example, *self.failures) if each.looks == self.example.looks)
        return {tensor for each in alike for tensor in each.failure.tensors}

    @property
    def is_erratic(self) -> bool:
        """Whether the size of its errors is a matter of chance."""
        return self.is_unsteady or _POISONED in self.changes

    def absorbs(self, result: CaseResult) -> bool:
        """Whether this failure belongs here even without the same axes."""
        flaw = self.example.failure.flaw
        if flaw == "no gradient" and not (self.changes or self.sizes):
            return result.aspect == "backward" and result.outcome == "wrong"
        # A small bias crosses the limit here and there, wherever the limit is tight. A layout is ignored or it is not.
        needs = {*map(need_of, self.changes)}
        lacks_layout = "layout" in needs and "layout" not in map(need_of, result.point.changes)
        is_downstream = result.aspect in ("backward", self.example.aspect)
        could_cause_it = is_downstream and (self.example.failure.is_slight or not lacks_layout)
        return result.failure.is_slight and flaw in ("numbers", "quotient") and could_cause_it

    @property
    def key(self) -> tuple[str, ...]:
        if _is_one_whatever_it_needs(self.example):
            return self.example.looks
        needs = sorted({*map(need_of, self.changes), *self.flags})
        needs += [f"{name} of 1" if size == 1 else name for name, size in self.sizes.items()]
        if self.needs_first_call:
            needs = ["first call"]
        elif self.needs_dtype and self.example.failure.is_not_finite:
            needs = ["overflow in 16 bits"]
        elif self.needs_dtype and not needs:
            needs = ["16 bits"]
        # A wrong gradient has one key, whether a reference showed it or the slope did.
        looks = ("backward", "numbers") if self.example.failure.flaw == "quotient" else self.example.looks
        return (*looks, *needs)


class Explainer:
    """`tries` bounds the further cases for each cause: on a GPU, each may compile a kernel."""

    def __init__(self, outline: Outline, entries: dict[Point, Entry], run: Runner, tries: int) -> None:
        self.outline, self.entries, self.run, self.tries = outline, entries, run, tries
        self.causes: list[Cause] = []
        self._tries_left = 0
        self._all_tries_left = 6 * tries

    def explain(self, failing: list[Entry]) -> Generator[list[Task], list[Reply], None]:
        for entry in sorted(failing, key=self._complexity):
            of_forward: Cause | None = None
            for result in entry.failures:
                # What follows a wrong forward pass is wrong because of it.
                follows = of_forward is not None and result.failure.flaw in ("numbers", "quotient", "shape")
                cause = of_forward if follows else (yield from self._cause_of(result))
                assert cause
                cause.failures.append(result)
                if result.aspect == "forward":
                    of_forward = cause

    def _complexity(self, entry: Entry) -> tuple[bool | int, ...]:
        """The order in which failures are followed up. The first of its kind gives a fault its title."""
        point, symptoms = entry.case.point, [result.failure for result in entry.failures]
        resized = self.outline.resized_in(point)
        reads_fresh_memory = point.changes == (_POISONED,) and any(symptom.is_not_finite for symptom in symptoms)
        return (
            not reads_fresh_memory,
            all(symptom.is_slight for symptom in symptoms),
            len(point.changes) + len(resized),
            list(self.outline.dtypes).index(point.dtype),
            entry.case.is_first_call,
            _DEGENERATE in resized.values(),
            len(point.of_kind("option")),
            self.outline.arguments.elements(point.sizes),
        )

    def _cause_of(self, result: CaseResult) -> Search:
        """A tensor that no known cause accounts for is followed up, though others in the same case are known."""
        alike = [cause for cause in self.causes if self._could_explain(cause, result)]
        for cause in (*alike, *self.causes):
            if cause.absorbs(result):
                return cause
        unexplained = result.failure.tensors.difference(*(cause.tensors for cause in alike))
        for cause in alike:
            if _is_one_whatever_it_needs(result) or (not unexplained and cause.tensors & result.failure.tensors):
                return cause
        return (yield from self._new(result.about(unexplained)))

    def _could_explain(self, cause: Cause, result: CaseResult) -> bool:
        assert result.origin
        point = result.point
        if result.looks != cause.example.looks:
            return False
        if _is_one_whatever_it_needs(result):
            return True
        if _POISONED in cause.changes and result.failure.is_not_finite:
            return True  # fresh memory holds NaN by chance in other cases too
        if cause.needs_first_call:
            return result.origin.is_first_call or not point.changes
        if cause.needs_dtype and point.dtype == self.outline.base().dtype:
            return False
        if not all(result.where[flag] for flag in cause.flags):
            return False
        resized = self.outline.resized_in(point)
        has_sizes = all(name in resized and self._is_on_side(cause, name, resized[name]) for name in cause.sizes)
        return has_sizes and {*map(need_of, cause.changes)} <= {*map(need_of, point.changes)}

    def _is_on_side(self, cause: Cause, name: str, size: int) -> bool:
        """A size of 1 has faults of its own, unless other small sizes fail as well."""
        if cause.sizes[name] == _DEGENERATE or size != _DEGENERATE:
            return (cause.sizes[name] == _DEGENERATE) == (size == _DEGENERATE)
        failing = (each.point.sizes[name] for each in cause.failures)
        return min(failing, default=cause.sizes[name]) < self.outline.arguments.sizes[name].default

    def _new(self, result: CaseResult) -> Search:
        is_slow = result.outcome == "hung" or (result.origin is not None and result.origin.family in HUGE_FAMILIES)
        self._tries_left = 0 if is_slow else self.tries
        cause = yield from self._reduce(result)
        is_steady = not (cause.needs_first_call or cause.is_unsteady)
        if is_steady and not is_slow:
            yield from self._find_flags(cause)
        # With fewer axes, a wrong gradient may turn out to follow from a forward pass that is known to be wrong.
        reduced = self.entries.get(cause.example.point)
        forward = [each for each in reduced.failures if each.aspect == "forward"] if reduced else []
        follows = cause.example.looks in (("backward", "numbers"), ("backward", "quotient"))
        for earlier in self.causes:
            if earlier.key == cause.key or (follows and any(each in earlier.failures for each in forward)):
                return earlier
        if is_steady:
            yield from self._shrink(cause)
        self.causes.append(cause)
        return cause

    def _failure_at(
        self, point: Point, like: CaseResult, *, again: bool = False
    ) -> Generator[list[Task], list[Reply], CaseResult | None]:
        assert like.origin
        entry = None if again else self.entries.get(point)
        if entry is None and min(self._tries_left, self._all_tries_left) > 0:
            self._tries_left -= 1
            self._all_tries_left -= 1
            family = "sizes" if like.origin.family == "cold" else like.origin.family
            entry = yield from self.run(Case(family, point))
            if entry and not again:
                self.entries[point] = entry
        if entry is None:
            return like if again else None
        same = next((failure for failure in entry.failures if is_same(failure, like)), None)
        return same.about(like.failure.tensors) if same else None

    def _reduce(self, result: CaseResult) -> Search:
        # Slopes are taken in fp32 alone, so another dtype would pass whatever the gradient is.
        is_of_slope = result.failure.flaw in ("quotient", "idle output")
        point, base = result.point, self.outline.base(result.point.dtype if is_of_slope else None)
        if not (yield from self._failure_at(point, result, again=True)):
            if result.origin and result.origin.is_first_call:
                return Cause(result, result, needs_first_call=True)
            return Cause(result, result, point.changes, self.outline.resized_in(point), is_unsteady=True)
        for step in [*point.changes, *self.outline.resized_in(point), None]:
            if isinstance(step, Change):
                tried = point.without(step)
            elif step:
                tried = point.resized({step: base.sizes[step]})
            else:
                tried = replace(point, dtype=base.dtype)
            if tried != point and (failure := (yield from self._failure_at(tried, result, again=step == _POISONED))):
                point, result = tried, failure
        return Cause(result, result, point.changes, self.outline.resized_in(point), point.dtype != base.dtype)

    def _find_flags(self, cause: Cause) -> Generator[list[Task], list[Reply], None]:
        """A recorded call brings its own options, which a reader of the fault has never seen."""
        example = cause.example
        options = self.outline.options if self.outline.is_inferred else {}
        flags = [name for name, each in options.items() if example.where.get(name) is True and each.others == (False,)]
        for name in flags[:_MOST_FLAGS]:
            switched_off = example.point.with_changes(Change("option", False, name))
            self._tries_left += switched_off not in self.entries  # not at the cost of shrinking
            yield from self._failure_at(switched_off, example)
            if switched_off in self.entries and self.entries[switched_off].outcome(example.aspect) == "passed":
                cause.flags.append(name)

    def _shrink(self, cause: Cause) -> Generator[list[Task], list[Reply], None]:
        if cause.example.point.value_of("call") == AS_GIVEN:
            return
        for name, current in cause.example.point.dimensions:
            choices = sorted(plan.size_choices(self.outline, name, "normal"))
            smaller = [size for size in choices if size < current and not self._has_own_fault(cause, name, size)]
            if name not in cause.sizes:
                for size in smaller[:_TRIES_FOR_AN_IDLE_SIZE]:
                    if (yield from self._shrink_to(cause, name, size)):
                        break
            elif cause.changes:  # otherwise the cases of sizes have tried them all
                while smaller:
                    middle = len(smaller) // 2
                    still_fails = yield from self._shrink_to(cause, name, smaller[middle])
                    smaller = smaller[:middle] if still_fails else smaller[middle + 1 :]

    def _shrink_to(self, cause: Cause, name: str, size: int) -> Generator[list[Task], list[Reply], bool]:
        tried = cause.smallest.point.resized({name: size})
        if not self.outline.arguments.are_valid(tried.sizes):
            return False
        failure = yield from self._failure_at(tried, cause.example)
        cause.smallest = failure or cause.smallest
        return failure is not None

    def _has_own_fault(self, cause: Cause, name: str, size: int) -> bool:
        """Shrinking to such a size could slide from this fault into that one."""
        base = self.outline.base(cause.example.point.dtype)
        alone, plain = self.entries.get(base.resized({name: size})), self.entries.get(base)
        if alone is None or plain is None:
            return size == _DEGENERATE
        if plain.failures:
            is_worse = {each.looks for each in alone.failures} > {each.looks for each in plain.failures}
            return is_worse or size == _DEGENERATE
        return bool(alone.failures) or alone.outcome("forward") != "passed"

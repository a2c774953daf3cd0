"""A cause in words. It says only what was tried."""

from dataclasses import replace

from ..core.cases import Case, Variation
from ..core.results import Fault
from .causes import Cause
from .failures import Ledger, has_passed

_LISTED_SIZES, _LISTED_TRIGGERS = 4, 6


def describe(name: str, cause: Cause, ledger: Ledger) -> Fault:
    """`name` is the subject's. The fault has no reproducer yet."""
    example, smallest, words = cause.example, cause.smallest, _Wording(cause, ledger)
    triggers = words.triggers()
    # The detail and the reproducer are of the smallest case, so the size of the error must be too.
    title = smallest.defects[0].statement + (f" when {' and '.join(triggers)}" if triggers else "")
    others = [phrase for phrase in words.like_triggers() if phrase not in triggers][:_LISTED_TRIGGERS]
    also = f". It also shows when {'; when '.join(others)}"
    return Fault(
        key="/".join([name, *cause.key]),
        title=f"{name}: {title}" + (", but not every time" if cause.is_unsteady else ""),
        severity=example.symptom.severity,
        reach="rare" if cause.is_rare else "common",
        location=example.location,
        checks=sorted({failure.check for failure in cause.failures}),
        needs=[phrase for phrase, was_tried in triggers.items() if was_tried],
        rare_needs=sorted({each.general_phrase for each in (*cause.variations, *cause.conditions) if each.is_rare}),
        regardless=words.regardless(),
        smallest=f"{smallest.origin.dtype} {smallest.case}".strip(),
        detail=smallest.detail.removesuffix(".") + also if others else smallest.detail,
        traceback=smallest.traceback,
        axes=words.axes(),
        patterns=sorted({f"{failure.aspect}/{name}/*" for failure in cause.failures if failure.aspect}),
        words=example.symptom.words,
    )


class _Wording:
    def __init__(self, cause: Cause, ledger: Ledger) -> None:
        self.cause, self.ledger, self.case = cause, ledger, cause.example.origin
        self.failing = [each.origin for each in (cause.example, cause.smallest, *cause.failures)]

    def _has_passed(self, case: Case) -> bool:
        return has_passed(self.ledger, case, self.cause.example.aspect)

    def _variations(self) -> list[Variation]:
        """A condition counts only while every failure has it."""
        wheres = [failure.where for failure in self.cause.failures]
        conditions = [
            condition
            for condition in self.cause.conditions
            if all(where.get(axis, to) == to for where in wheres for axis, to in condition.axes().items())
        ]
        return [*self.cause.variations, *conditions]

    def triggers(self) -> dict[str, bool]:
        """Each phrase, and whether the case was seen to pass without that."""
        cause = self.cause
        # One that has no name, as a first call has none, sets no case apart unless it was seen to matter.
        named = [variation for variation in self._variations() if str(variation) or variation not in cause.untried]
        found = {variation.phrase: variation not in cause.untried for variation in named}
        found |= {self._size_phrase(name): name not in cause.untried for name in cause.sizes}
        found |= {f"{name} is no power of two": True for name in self.case.sizes if self._spares_powers_of_two(name)}
        if cause.needs_dtype:
            found[f"the dtype is {' or '.join(sorted({case.dtype for case in self.failing}))}"] = True
        return found

    def like_triggers(self) -> list[str]:
        """One mistake may show in several ways, of which the title names the most ordinary."""
        causes = {variation.cause for variation in self.cause.variations}
        alike = (variation for case in self.failing for variation in case.variations if variation.cause in causes)
        return list(dict.fromkeys(variation.phrase for variation in alike))

    def _passing_sizes(self, name: str, cases: list[Case]) -> set[int]:
        """Those at which one of these cases passes, with nothing else changed."""
        tried = {case.sizes[name] for case in self.ledger}
        return {size for size in tried if any(self._has_passed(case.resized({name: size})) for case in cases)}

    def _failing_sizes(self, name: str) -> list[int]:
        return sorted({case.sizes[name] for case in self.failing})

    def _size_phrase(self, name: str) -> str:
        failing, passing = self._failing_sizes(name), self._passing_sizes(name, [self.case])
        if len(failing) == 1:
            return f"{name} is {failing[0]:,}"
        if passing and max(passing) < failing[0]:
            return f"{name} is {failing[0]:,} or more"
        if passing and min(passing) > failing[-1]:
            return f"{name} is {failing[-1]:,} or less"
        shown = [str(size) for size in failing]
        if len(shown) > _LISTED_SIZES + 1:
            shown[_LISTED_SIZES:] = [f"one of {len(shown) - _LISTED_SIZES} other sizes"]
        return f"{name} is {', '.join(shown[:-1])} or {shown[-1]}"

    def _spares_powers_of_two(self, name: str) -> bool:
        """The mark of a kernel that counts the padding of its block. At 1, most mistakes vanish."""
        if self.cause.variations or self.cause.sizes or self.cause.is_unsteady:
            return False
        spared, failing = self._passing_sizes(name, [self.case]) - {0, 1}, self._failing_sizes(name)
        if max(spared, default=0) < failing[0]:  # it may as well spare small sizes
            return False
        return all(size.bit_count() == 1 for size in spared) and not any(size.bit_count() == 1 for size in failing)

    def _spares_a_dtype(self) -> bool:
        """One that was not reached is not spared: a later run may reach it."""
        others = {case.dtype for case in self.ledger} - {case.dtype for case in self.failing}
        return any(self._has_passed(replace(self.case, dtype=dtype)) for dtype in others)

    def regardless(self) -> list[str]:
        """The axes on which it was seen at several values, and never seen to go away."""
        idle = [name for name in self.case.sizes if name not in self.cause.sizes]
        axes = [name for name in idle if self._failing_sizes(name)[1:] and not self._passing_sizes(name, self.failing)]
        dtypes = {case.dtype for case in self.failing}
        return [*axes, "dtype"] if len(dtypes) > 1 and dtypes == {case.dtype for case in self.ledger} else axes

    def axes(self) -> list[str]:
        """Those that its `known` entries name."""
        where = self.cause.example.where
        needed = [*self.cause.sizes, *(axis for each in self._variations() for axis in each.axes() if axis in where)]
        return [*needed, "dtype"] if self._spares_a_dtype() else needed

"""A stage's failing cases, each held against the base. They decide a comparison; faults only present it."""

import math
import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from ..base.names import subject
from ..base.text import share
from ..known.entries import GROWTH
from ..records.results import UNRECORDED_TENSOR, Check
from .model import Case, CaseFate, Standing

# Stray memory in one element of a million gives about this error.
_LEAST_STRAY_ERROR = 1e-3
# With other inputs, the error of a case with few elements moves by up to this factor.
_MOST_BY_DRAW = 100
#: A subject, and one of its outputs or gradients.
_Tensor = tuple[str, str]


def of_check(name: str, check: Check) -> list[Case]:
    listed = check.listed_cases()
    return [
        Case(
            name,
            case.outcome,
            case.where,
            case.recorded_errors,
            case.message,
            case.fault,
            id=str(getattr(case, "id", "")),
            is_listed=bool(listed),
            names_every_tensor=bool(case.errors),
            exception=case.exception,
            is_erratic=case.erratic,
        )
        for case in listed or check.failing_cases()
    ]


def paired(earlier: Sequence[Case], later: Sequence[Case]) -> list[tuple[Case | None, Case]]:
    """Each later case of a check, after the earlier one that is the same case."""
    if not earlier:
        return [(None, case) for case in later]
    if not all(case.is_listed for case in (*earlier, *later)):  # one case stands for the whole check
        return [(next((old for old in earlier if old.outcome == case.outcome), earlier[0]), case) for case in later]
    found: dict[int, Case] = {}
    unpaired = list(earlier)
    for is_same in _SAME_CASE:
        for position, case in enumerate(later):
            if position not in found and (old := next((old for old in unpaired if is_same(old, case)), None)):
                found[position] = old
                unpaired.remove(old)
    return [(found.get(position), case) for position, case in enumerate(later)]


def _has_more_axes(old: Case, new: Case) -> bool:
    """A version that gave its cases no id also described them by fewer axes."""
    return bool(old.id) != bool(new.id) and (_includes(new.where, old.where) or _includes(old.where, new.where))


_SAME_CASE: tuple[Callable[[Case, Case], bool], ...] = (
    lambda old, new: bool(old.id) and old.id == new.id,
    lambda old, new: old.where == new.where,
    _has_more_axes,
)


def _includes(where: Mapping[str, Any], part: Mapping[str, Any]) -> bool:
    return all(axis in where and where[axis] == value for axis, value in part.items())


class Baseline:
    """The `failing` cases of the base, by check, and `pairs` of those that fail again with the same in the new run.

    With `has_other_inputs`, the new run drew its values from another seed.
    """

    def __init__(
        self, failing: Mapping[str, Sequence[Case]], pairs: Sequence[tuple[Case, Case]], *, has_other_inputs: bool
    ) -> None:
        self._failing, self._pairs, self._has_other_inputs = failing, pairs, has_other_inputs

    def fate(self, case: Case, old: Case | None, *, has_passed: bool) -> CaseFate:
        """`old` is the same case in the base, if it failed there. Else it either `has_passed`, or was not judged."""
        standing: Standing
        if old:
            standing, why = self._against(old, case)
        else:
            standing, why = ("new" if has_passed else "newly judged"), case.message
        may_be_chance = standing in ("new", "grown") and self._has_other_inputs
        may_be_chance |= old is None and self._may_pass_by_luck(case)
        if (standing == "newly judged" or may_be_chance) and self._is_like_an_old_one(case):
            standing = "like an old one"
        return CaseFate(standing, case, old, why)

    def _against(self, old: Case, case: Case) -> tuple[Standing, str]:
        if old.outcome != case.outcome or _raises_otherwise(old, case):
            return "new", case.message
        doubt = ""
        for tensor, error, before in _errors_side_by_side(old, case):
            name = tensor or "the result"
            if before is None:
                return "grown", f"{name} was right, and is {_off(error)}"
            if error > GROWTH * before:
                growth = f"{name} was {_off(before)}, and is {_off(error)}"
                chance = self._chance(case, tensor, before, error)
                if not chance:
                    return "grown", growth
                doubt = f"{growth}, but {chance}"
        if old.is_listed != case.is_listed:
            doubt = "one run does not say which cases fail"
        elif old.names_every_tensor != case.names_every_tensor:
            doubt = "one run does not say how far off each case is"
        return ("not compared" if doubt else "as before"), doubt

    def _chance(self, case: Case, name: str, before: float, error: float) -> str:
        """Why the same code could make this error grow so, or nothing."""
        tensor = subject(case.check), name
        if case.is_erratic and tensor in self._erratic and before >= _LEAST_STRAY_ERROR:
            return "its errors differ from run to run"
        if self._has_other_inputs and error <= _MOST_BY_DRAW * before and self._typical_growth[tensor] <= GROWTH:
            return "the inputs differ, and most of its cases have not grown"
        return ""

    def _may_pass_by_luck(self, case: Case) -> bool:
        """Stray memory may happen to hold the right values, unless the case poisons it."""
        if not (case.errors and case.is_erratic) or case.where.get("call") == "poisoned":
            return False
        return all((subject(case.check), tensor) in self._erratic for tensor in case.errors)

    def _is_like_an_old_one(self, case: Case) -> bool:
        """The base failed no less badly at other sizes or in another dtype, or on a simpler form of this case."""
        if not case.is_listed:
            return False
        alike = [old for old in self._by_subject.get(subject(case.check), ()) if _is_alike(old, case)]
        if not case.errors:
            return any(_opening(old) == _opening(case) for old in alike)
        for tensor, error in case.errors.items():
            before = [old.errors[tensor] for old in alike if tensor in old.errors]
            is_erratic = (subject(case.check), tensor) in self._erratic and max(before, default=0) >= _LEAST_STRAY_ERROR
            if not before or (error > GROWTH * max(before) and not is_erratic):
                return False
        return True

    @cached_property
    def _by_subject(self) -> dict[str, list[Case]]:
        found: dict[str, list[Case]] = defaultdict(list)
        for name, cases in self._failing.items():
            found[subject(name)] += [case for case in cases if case.is_listed]
        return found

    @cached_property
    def _typical_growth(self) -> dict[_Tensor, float]:
        ratios = defaultdict(list)
        for old, case in self._pairs:
            for tensor, error, before in _errors_side_by_side(old, case):
                if before:
                    ratios[subject(case.check), tensor].append(error / before if math.isfinite(before) else 1)
        return {tensor: statistics.median(each) for tensor, each in ratios.items()}

    @cached_property
    def _erratic(self) -> set[_Tensor]:
        """The tensors whose errors the base shows to be a matter of chance, as when they hold stray memory."""
        erratic = (case for cases in self._by_subject.values() for case in cases if case.is_erratic)
        return {(subject(case.check), tensor) for case in erratic for tensor in case.errors}


def _raises_otherwise(old: Case, new: Case) -> bool:
    return bool(old.exception and new.exception) and old.exception != new.exception


def _errors_side_by_side(old: Case, new: Case) -> Iterator[tuple[str, float, float | None]]:
    """Each tensor that is wrong now, with its error now and before. None says that it was right."""
    for tensor, error in new.errors.items():
        if tensor in old.errors:
            yield tensor, error, old.errors[tensor]
        elif len(old.errors) == len(new.errors) == 1 and UNRECORDED_TENSOR in (tensor, *old.errors):
            yield tensor, error, max(old.errors.values())
        elif old.names_every_tensor:
            yield tensor, error, None


def _off(error: float) -> str:
    return f"{share(error)} off" if math.isfinite(error) else "wrong beyond measure"


def _is_alike(old: Case, new: Case) -> bool:
    if old.outcome != new.outcome or (not old.where and old.check != new.check):
        return False
    return _variations(old) == _variations(new) or _includes(new.where, old.where)


def _variations(case: Case) -> dict[str, Any]:
    """Its axes other than sizes, shapes and the dtype."""
    return {axis: value for axis, value in case.where.items() if axis != "dtype" and type(value) not in (int, list)}


def _opening(case: Case) -> str:
    """How its message begins, without the numbers."""
    return re.sub(r"[\d.]+", "", case.message)[:40]

"""A stage's failing cases, each held against the base. They decide a comparison; faults only present it."""

import math
import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from ..base.text import share
from ..known.entries import GROWTH
from ..records import grouping
from ..records.results import Check, FailingCase
from .model import Case, CaseFate, Standing

# Only stray memory is this far off.
_WILD_ERROR = 1e6
# Stray memory in one element of a million gives about this error.
_LEAST_STRAY_ERROR = 1e-3
# With other inputs, the error of a case with few elements moves by up to this factor.
_MOST_BY_DRAW = 100
_EXCEPTION = re.compile(r"(?:\w+\.)*(\w+(?:Error|Exception))\b")
_FATAL = re.compile(r"\bSIG[A-Z]{3,4}\b|CUDA error|Triton Error")
_NO_TENSOR = ""
#: A subject, and one of its outputs or gradients.
_Tensor = tuple[str, str]


def of_check(name: str, check: Check) -> list[Case]:
    given = check.data.get("failures")  # a user's stage may keep anything under this name
    listed = isinstance(given, list) and any(isinstance(case, dict) and "outcome" in case for case in given)
    return [
        Case(
            name,
            case.outcome,
            case.where,
            case.errors or (_older_error(case, check.data) if listed and position == 0 else {}),
            case.message,
            case.fault,
            id=str(getattr(case, "id", "")),
            is_listed=listed,
            names_every_tensor=bool(case.errors),
        )
        for position, case in enumerate(grouping.failing_cases(check))
    ]


def _older_error(smallest: FailingCase, data: Mapping[str, Any]) -> dict[str, float]:
    """Before each case had its errors, a check kept one: that of the first tensor of its smallest case."""
    worst, error = data.get("worst"), data.get("error")
    tensor = worst.get("tensor") if isinstance(worst, dict) else None
    if smallest.outcome != "wrong" or (tensor is None and error is None):
        return {}
    is_number = isinstance(error, int | float) and math.isfinite(error)
    return {str(tensor or _NO_TENSOR): float(str(error)) if is_number else math.inf}


def subject(check: str) -> str:
    """`forward/layer_norm` of `forward/layer_norm/transposed/bf16`."""
    return "/".join(check.split("/")[:2])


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
                chance = self._chance((subject(case.check), tensor), before, error)
                if not chance:
                    return "grown", growth
                doubt = f"{growth}, but {chance}"
        if old.is_listed != case.is_listed:
            doubt = "one run does not say which cases fail"
        elif old.names_every_tensor != case.names_every_tensor:
            doubt = "one run does not say how far off each case is"
        return ("not compared" if doubt else "as before"), doubt

    def _chance(self, tensor: _Tensor, before: float, error: float) -> str:
        """Why the same code could make this error grow so, or nothing."""
        if tensor in self._stray and before >= _LEAST_STRAY_ERROR:
            return "it holds stray memory, which differs from run to run"
        if self._has_other_inputs and error <= _MOST_BY_DRAW * before and self._typical_growth[tensor] <= GROWTH:
            return "the inputs differ, and most of its cases have not grown"
        return ""

    def _may_pass_by_luck(self, case: Case) -> bool:
        """Stray memory may happen to hold the right values, unless the case poisons it."""
        if not case.errors or _poisons_memory(case):
            return False
        return all((subject(case.check), tensor) in self._stray for tensor in case.errors)

    def _is_like_an_old_one(self, case: Case) -> bool:
        """The base failed no less badly at other sizes or in another dtype, or on a simpler form of this case."""
        if not case.is_listed:
            return False
        alike = [old for old in self._by_subject.get(subject(case.check), ()) if _is_alike(old, case)]
        if not case.errors:
            return any(_opening(old) == _opening(case) for old in alike)
        for tensor, error in case.errors.items():
            before = [old.errors[tensor] for old in alike if tensor in old.errors]
            is_stray = (subject(case.check), tensor) in self._stray and max(before, default=0) >= _LEAST_STRAY_ERROR
            if not before or (error > GROWTH * max(before) and not is_stray):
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
    def _stray(self) -> set[_Tensor]:
        """The tensors that the base shows to hold memory that nothing wrote."""
        return {
            (name, tensor)
            for name, cases in self._by_subject.items()
            for case in cases
            for tensor, error in case.errors.items()
            if _WILD_ERROR < error < math.inf or (error == math.inf and _needs_poison(case, tensor, cases))
        }


def _needs_poison(case: Case, tensor: str, others: Sequence[Case]) -> bool:
    """The tensor is not finite in this poisoned case, and is in the same case without the poison."""
    if not _poisons_memory(case):
        return False
    plain = {axis: value for axis, value in case.where.items() if axis != "call"}
    errors = [other.errors.get(tensor, 0) for other in others if other.where == plain]
    return min(errors, default=0) < math.inf


def _raises_otherwise(old: Case, new: Case) -> bool:
    before, after = _exception(old.message), _exception(new.message)
    return bool(before and after) and before != after


def _exception(message: str) -> str:
    """Its type, if the message tells. One bad access may end in any signal or error of the device."""
    if _FATAL.search(message):
        return "fatal"
    if message.startswith("assert "):
        return "AssertionError"
    found = _EXCEPTION.match(message)
    return found[1] if found else ""


def _poisons_memory(case: Case) -> bool:
    return case.where.get("call") == "poisoned"


def _errors_side_by_side(old: Case, new: Case) -> Iterator[tuple[str, float, float | None]]:
    """Each tensor that is wrong now, with its error now and before. None says that it was right."""
    for tensor, error in new.errors.items():
        if tensor in old.errors:
            yield tensor, error, old.errors[tensor]
        elif len(old.errors) == len(new.errors) == 1 and _NO_TENSOR in (tensor, *old.errors):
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

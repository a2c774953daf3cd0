"""In which function of plain torch a wrong output goes wrong."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import CodeType, FrameType
from typing import Any

import torch
from torch import Tensor

from ...internals.compiler import hide_from_dynamo
from ..faults import locations
from .arguments import trees

_MOST_ELEMENTS = 1 << 24
# An error that never grows faster than this has built up everywhere.
_LEAST_GROWTH = 8


@dataclass(frozen=True)
class _Handed:
    """A tensor that the function `by` returned, or passed to another."""

    by: CodeType
    value: Tensor


class _Trace:
    def __init__(self) -> None:
        self.handed: list[_Handed] = []
        self._stack: list[CodeType] = []
        self._elements = 0

    def hear(self, frame: FrameType, event: str, returned: Any) -> None:
        if event not in ("call", "return") or not locations.is_in_a_library(frame):
            return
        if event == "call":
            passed = [frame.f_locals.get(name) for name in frame.f_code.co_varnames[: frame.f_code.co_argcount]]
            if self._stack:
                self._note(passed)
            self._stack.append(frame.f_code)
        elif self._stack:
            self._note(returned)
            self._stack.pop()

    def _note(self, values: Any) -> None:
        for _, value in trees.outputs_of(values, str):
            if type(value) is Tensor and value.is_floating_point() and self._elements < _MOST_ELEMENTS:
                self._elements += value.numel()
                self.handed.append(_Handed(self._stack[-1], value.detach().to("cpu", torch.float64, copy=True)))


hide_from_dynamo(_Trace.hear, with_callees=True)


def _traced(call: Callable[[], object]) -> list[_Handed]:
    trace, before = _Trace(), sys.getprofile()
    sys.setprofile(trace.hear)
    try:
        call()
    finally:
        sys.setprofile(before)
    return trace.handed


def where_it_goes_wrong(tested: Callable[[], object], truth: Callable[[], object], unit: float) -> str | None:
    """The function in which the relative error grows most, from one rounding of size `unit` at the start."""
    worst, growths = unit, []
    for got, wanted in zip(_traced(tested), _traced(truth), strict=False):
        if got.by is not wanted.by or got.value.shape != wanted.value.shape:
            break  # the two calls have taken different ways
        is_defined = wanted.value.isfinite()
        distance, size = (got.value - wanted.value)[is_defined].norm(), wanted.value[is_defined].norm()
        if not distance.isfinite():
            return locations.of_code(got.by)
        error = float(distance / size) if size else 0.0
        growths.append((error / worst, got.by))
        worst = max(worst, error)
    growth, code = max(growths, key=lambda each: each[0], default=(0.0, None))
    return locations.of_code(code) if code and growth > _LEAST_GROWTH else None

"""In which function of plain torch a wrong output first goes wrong."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import CodeType, FrameType
from typing import Any

import torch
from torch import Tensor

from ...internals.compiler import hide_from_dynamo
from ..faults import locations

_MOST_ELEMENTS = 1 << 24
# A tensor on the way is the cause if it has this share of the output's error.
_SHARE_OF_THE_ERROR = 0.5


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
            self._note(list(returned) if isinstance(returned, tuple | list) else [returned])
            self._stack.pop()

    def _note(self, values: list[Any]) -> None:
        for value in values:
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


def first_wrong(tested: Callable[[], object], truth: Callable[[], object], error: float) -> str | None:
    """`error` is the output's relative one. None where the two calls take different ways before they differ."""
    for got, wanted in zip(_traced(tested), _traced(truth), strict=False):
        if got.by is not wanted.by or got.value.shape != wanted.value.shape:
            return None
        is_defined = wanted.value.isfinite()
        distance, size = (got.value - wanted.value)[is_defined].norm(), wanted.value[is_defined].norm()
        if not distance.isfinite() or distance > _SHARE_OF_THE_ERROR * error * size:
            return locations.of_code(got.by)
    return None

"""Seeing whether a call of the workload itself turns finite inputs into NaN, and where inside it that begins."""

import math
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from types import ModuleType
from typing import Any

import numpy
import torch
from torch import Tensor, nn

from ...checker.faults import locations
from ...internals.dispatch import is_fake
from ...internals.imports import is_within
from .journal import NotFinite

_MOST_VALUES = 512
_MOST_INNER_TENSORS = 4000
_ATOMS = (type(None), bool, int, bytes)


def within(*roots: Any, most: float = _MOST_VALUES) -> Iterator[Any]:
    """The values in these containers and objects, the nearest first. A module is not entered."""
    waiting = deque(roots)
    seen: set[int] = set()
    while waiting and len(seen) < most:
        value = waiting.popleft()
        kind = type(value)
        if kind in _ATOMS or id(value) in seen:
            continue
        seen.add(id(value))
        yield value
        if issubclass(kind, dict):
            waiting.extend(islice(dict.values(value), int(min(most, len(value)))))
        elif issubclass(kind, list | tuple | deque):
            waiting.extend(islice(value, int(min(most, len(value)))))
        elif not issubclass(kind, Tensor | nn.Module | type | ModuleType):
            with suppress(AttributeError):
                waiting.extend(object.__getattribute__(value, "__dict__").values())  # wakes no lazy proxy


def tensors_within(*roots: Any) -> list[Tensor]:
    return [value for value in within(*roots) if issubclass(type(value), Tensor)]


def _readable(values: list[Any]) -> list[Tensor]:
    tensors = (value for value in values if type(value) in (Tensor, nn.Parameter))
    dense = (each for each in tensors if each.layout == torch.strided and not (each.is_meta or each.is_nested))
    floats = (each for each in dense if each.is_floating_point() or each.is_complex())
    filled = (each.detach() for each in floats if each.element_size() > 1 and each.numel() and not is_fake(each))
    return [each.abs() if each.is_complex() else each for each in filled]


def how_spoiled(result: Any) -> str:
    """As it follows "is", or nothing. Some infinities may be meant, as in masked scores or a perfect PSNR."""
    for tensor in _readable(list(within(result))):
        largest = float(tensor.max())
        if math.isnan(largest):
            return "NaN"
        if math.isinf(largest) and tensor.numel() > 1 and tensor.isinf().all():
            return "infinite"
    return ""


class Watch:
    """One call. Its inputs are measured beforehand, as it may overwrite them, but only read once there is a NaN."""

    def __init__(self, owner: Any, arguments: list[Any]) -> None:
        self._passed, held = list(within(*arguments)), list(within(owner))
        self._modules = [value for value in (*held, *self._passed) if issubclass(type(value), nn.Module)]
        self._extremes = [extreme for tensor in _readable(self._passed) for extreme in tensor.aminmax()]
        self._held_maxima = [tensor.max() for tensor in _readable(held)]
        #: The functions that are under way, and the largest value of each tensor that one of them handed on.
        self._inside: list[Any] = [None]
        self._handed_on: list[tuple[Any, Tensor]] = []

    def enter(self, function: Any, passed: list[Any]) -> None:
        """A call inside it begins. A NaN that it is given is its caller's."""
        self._note(passed)
        self._inside.append(function)

    def leave(self, result: Any) -> None:
        self._note(list(result) if isinstance(result, tuple | list) else [result])
        self._inside.pop()

    def _note(self, values: list[Any]) -> None:
        if len(self._handed_on) < _MOST_INNER_TENSORS:
            self._handed_on += [(self._inside[-1], tensor.max()) for tensor in _readable(values)]

    def began_finite(self) -> bool:
        """An object may hold infinities, such as a mask. Only a module that trains changes its own buffers."""
        numbers: list[Any] = [*self._extremes, *(value for value in self._passed if isinstance(value, float))]
        arrays = [value for value in self._passed if isinstance(value, numpy.ndarray) and value.dtype.kind == "f"]
        weights = _readable([each for module in self._modules for each in module.parameters()])
        buffers = _readable([each for module in self._modules if not module.training for each in module.buffers()])
        return (
            all(map(math.isfinite, numbers))
            and all(numpy.isfinite(array).all() for array in arrays)
            and all(weight.isfinite().all() for weight in weights)
            and not any(map(math.isnan, [*self._held_maxima, *(buffer.max() for buffer in buffers)]))
        )

    def described(self, function: Any, effect: str, number: int, packages: list[str]) -> NotFinite:
        shows_it = math.isnan if effect == "NaN" else math.isinf
        first = next((inner for inner, largest in self._handed_on if shows_it(largest)), None)
        tensors = [value for value in self._passed if isinstance(value, Tensor)]
        callbacks = (value for value in self._passed if callable(value) and not isinstance(value, type))
        return NotFinite(
            effect=effect,
            number=number,
            inputs=[f"{str(each.dtype).removeprefix('torch.')} {list(each.shape)}" for each in tensors],
            inside=first.__qualname__ if first else "",
            location=locations.of_callable(first or function),
            has_callback=any(not is_within(str(getattr(each, "__module__", "")), packages) for each in callbacks),
        )

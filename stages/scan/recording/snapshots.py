"""Copies of a call's arguments on the CPU, and their files."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch

from .arguments import all_leaves, is_constant, is_container
from .objects import Pickled

#: Of a floating-point tensor that is larger, only the first rows are kept.
SAMPLE_BYTES = 8 << 20
_MODULE = "the module"  # no argument can have this name
_LARGEST_ORDINARY_VALUE = 1e3


@dataclass
class Saved:
    """A tensor. `values` are its first rows if it was large, and all of it otherwise."""

    values: torch.Tensor
    shape: tuple[int, ...]
    requires_grad: bool
    device: str

    @classmethod
    def of(cls, tensor: torch.Tensor) -> "Saved":
        values = tensor.detach()
        if values.is_floating_point() and values.dim() > 1 and values.nbytes > SAMPLE_BYTES:
            row_bytes = values.shape[-1] * values.element_size()
            values = _first_rows(values, max(1, SAMPLE_BYTES // row_bytes))
        requires_grad = tensor.requires_grad and torch.is_grad_enabled()
        return cls(values.to("cpu", copy=True), tuple(tensor.shape), requires_grad, tensor.device.type)

    @property
    def is_whole(self) -> bool:
        return tuple(self.values.shape) == self.shape

    def restored(self) -> torch.Tensor:
        """Rows are repeated whole, so that each still sums to 1, say, if it did."""
        if self.is_whole:
            return self.values.detach().requires_grad_(self.requires_grad)
        rows = torch.arange(math.prod(self.shape[:-1])) % len(self.values)
        return self.values[rows].reshape(self.shape).requires_grad_(self.requires_grad)

    def is_unusual(self) -> bool:
        """Extreme values test one corner, and constant ones hide mistakes in indexing."""
        if not self.values.is_floating_point() or self.values.numel() < 2:
            return False
        low, high = (bound.item() for bound in self.values.float().aminmax())
        return low == high or not max(-low, high) < _LARGEST_ORDINARY_VALUE

    def differs_from(self, tensor: torch.Tensor) -> bool:
        now = Saved.of(tensor).values
        return now.shape != self.values.shape or not torch.equal(_bits(now), _bits(self.values))


def _first_rows(tensor: torch.Tensor, count: int) -> torch.Tensor:
    """Cut before it is flattened, which may copy."""
    while tensor.dim() > 2 and math.prod(tensor.shape[1:-1]) >= count:
        tensor = tensor[0]
    needed = math.ceil(count / math.prod(tensor.shape[1:-1]))
    return tensor[:needed].flatten(0, -2)[:count]


def _bits(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.contiguous().reshape(-1).view(torch.uint8)


def _mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    if not is_container(value):
        return change(value)
    if isinstance(value, dict):
        return {key: _mapped(item, change) for key, item in value.items()}
    items = [_mapped(item, change) for item in value]
    return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)


def _all_mapped(named: dict[str, Any], change: Callable[[str, Any], Any]) -> dict[str, Any]:
    """A tensor or an object that is passed twice stays one."""
    changed: dict[int, tuple[Any, Any]] = {}

    def once(name: str, value: Any) -> Any:
        if id(value) not in changed:
            changed[id(value)] = value, change(name, value)  # kept alive, or another might get its id
        return changed[id(value)][1]

    return {name: _mapped(value, partial(once, name)) for name, value in named.items()}


def take(named: dict[str, Any], module: torch.nn.Module | None, packages: Sequence[str]) -> dict[str, Any]:
    """The arguments, by name, with a `Saved` for each tensor and a `Pickled` for each object."""

    def saved(name: str, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return Saved.of(value)
        return value if is_constant(value, packages) else Pickled.of(value, f"`{name}`, a {type(value).__name__},")

    snapshot = _all_mapped(named, saved)
    if module is not None:
        snapshot[_MODULE] = Pickled.of(module, "its module")
    return snapshot


def restore_module(snapshot: dict[str, Any]) -> Any:
    return snapshot[_MODULE].restored()


def saved_tensors(snapshot: dict[str, Any]) -> dict[str, Saved]:
    return {path: value for path, value in all_leaves(snapshot) if isinstance(value, Saved)}


def has_objects(snapshot: dict[str, Any]) -> bool:
    return any(isinstance(value, Pickled) for path, value in all_leaves(snapshot) if path != _MODULE)


def load(path: Path) -> dict[str, Any]:
    snapshot: dict[str, Any] = torch.load(path, weights_only=False)  # written by this scan's own workload
    return snapshot


def restore(snapshot: dict[str, Any], wrap: Callable[[Any], Any] = lambda value: value) -> dict[str, Any]:
    """The arguments, by name, with tensors on the CPU. Each object is passed through `wrap`."""

    def restored(_: str, value: Any) -> Any:
        if isinstance(value, Pickled):
            return wrap(value.restored())
        return value.restored() if isinstance(value, Saved) else value

    return _all_mapped({name: value for name, value in snapshot.items() if name != _MODULE}, restored)

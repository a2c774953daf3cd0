"""Copies of a call's arguments on the CPU, and their files."""

import copy
import io
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from .arguments import Unrecordable, leaves

#: Of a floating-point tensor that is larger, only the first rows are kept.
SAMPLE_BYTES = 8 << 20
_LARGEST_MODULE_BYTES = 64 << 20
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


def _mapped(value: Any, kind: type, change: Any) -> Any:
    if isinstance(value, kind):
        return change(value)
    if isinstance(value, dict):
        return {key: _mapped(item, kind, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [_mapped(item, kind, change) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    return copy.copy(value)


def _all_mapped(named: dict[str, Any], kind: type, change: Any) -> dict[str, Any]:
    """A tensor that is passed twice stays one."""
    changed: dict[int, Any] = {}

    def once(value: Any) -> Any:
        if id(value) not in changed:
            changed[id(value)] = change(value)
        return changed[id(value)]

    return {name: _mapped(value, kind, once) for name, value in named.items()}


def take(named: dict[str, Any], module: torch.nn.Module | None) -> dict[str, Any]:
    """The arguments, by name, with a `Saved` for each tensor."""
    snapshot = _all_mapped(named, torch.Tensor, Saved.of)
    if module is not None:
        snapshot[_MODULE] = _pickled(module)
    return snapshot


def _pickled(module: torch.nn.Module) -> bytes:
    if sum(tensor.nbytes for tensor in (*module.parameters(), *module.buffers())) > _LARGEST_MODULE_BYTES:
        raise Unrecordable(f"its module has more than {_LARGEST_MODULE_BYTES >> 20} MiB of weights")
    file = io.BytesIO()
    try:
        torch.save(module, file)
    except Exception as error:
        raise Unrecordable(f"its module cannot be pickled ({type(error).__name__})") from None
    return file.getvalue()


def restore_module(snapshot: dict[str, Any], device: str) -> Any:
    return torch.load(io.BytesIO(snapshot[_MODULE]), map_location=device, weights_only=False)


def saved_tensors(snapshot: dict[str, Any]) -> dict[str, Saved]:
    found = (leaf for name, argument in snapshot.items() for leaf in leaves(name, argument))
    return {path: value for path, value in found if isinstance(value, Saved)}


def load(path: Path) -> dict[str, Any]:
    snapshot: dict[str, Any] = torch.load(path, weights_only=False)  # written by this scan's own workload
    return snapshot


def restore(snapshot: dict[str, Any]) -> dict[str, Any]:
    """The arguments, by name, with tensors on the CPU."""
    named = {name: value for name, value in snapshot.items() if name != _MODULE}
    return _all_mapped(named, Saved, Saved.restored)

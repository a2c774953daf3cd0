"""Describing a call's arguments: their names, whether they can be kept, and what sets them apart."""

import dataclasses
import enum
import functools
import inspect
import re
from collections import OrderedDict, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import BuiltinFunctionType, FunctionType
from typing import Any

import torch

from ...internals.dispatch import is_fake
from ...internals.functions import forward_takes_ctx
from ...internals.imports import is_within
from ...internals.operators import declared_arguments
from .journal import NO_TENSOR, Kind

_PLAIN = (type(None), bool, int, float, complex, str, slice, torch.dtype, torch.device, torch.memory_format)
_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
_LONGEST_SEQUENCE = 256
_FEWEST_USEFUL_ELEMENTS = 256
#: Added to the cost of a call for each thing that makes it a poor example.
PENALTY = 1 << 18


class Unrecordable(Exception):
    """The message says why, as in "`group` is a ProcessGroup". `options` are as for an `Obstacle`."""

    def __init__(self, why: str, options: dict[str, str] | None = None) -> None:
        super().__init__(why)
        self.options = options


@dataclass(frozen=True)
class Signature:
    positional: list[str]
    defaults: dict[str, Any]
    rest: str = "args"

    def names(self, count: int) -> list[str]:
        extra = [f"{self.rest}{index}" for index in range(count - len(self.positional))]
        return [*self.positional[:count], *extra]


@functools.cache
def signature_of(callee: Any, kind: Kind) -> Signature:
    """`callee` is a Function's class, an operator's overload or a function."""
    if kind == "operator":
        declared = declared_arguments(callee)
        return Signature(
            [argument.name for argument in declared if not argument.kwarg_only],
            {argument.name: argument.default_value for argument in declared if argument.has_default_value()},
        )
    parameters = list(inspect.signature(callee.forward if kind == "autograd" else callee).parameters.values())
    positional = [parameter.name for parameter in parameters if parameter.kind in _POSITIONAL]
    if kind == "autograd" and forward_takes_ctx(callee):
        positional = positional[1:]  # ctx
    defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
    rest = next((each.name for each in parameters if each.kind is each.VAR_POSITIONAL), "args")
    return Signature(positional, defaults, rest)


def is_container(value: Any) -> bool:
    """A subclass of dict is an object, such as a config."""
    return isinstance(value, list | tuple) or type(value) in (dict, OrderedDict, defaultdict)


def leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Lists, tuples and dicts are opened, unless they hold plain values only."""
    if is_container(value):
        if len(value) > _LONGEST_SEQUENCE:
            raise Unrecordable(f"`{without_keys(name)}` has more than {_LONGEST_SEQUENCE} items")
        items = list(value.items() if isinstance(value, dict) else enumerate(value))
        if not all(isinstance(item, _PLAIN) for _, item in items):
            for key, item in items:
                yield from leaves(f"{name}[{key!r}]", item)
            return
    yield name, value


def without_keys(path: str) -> str:
    """For a message: a dict's keys may be private data."""
    return re.sub(r"\[(?!\d\]).*", "[…]", path, flags=re.DOTALL)


def all_leaves(named: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    return (leaf for name, argument in named.items() for leaf in leaves(name, argument))


def tensors_of(named: dict[str, Any]) -> dict[str, torch.Tensor]:
    """By path."""
    tensors = {path: value for path, value in all_leaves(named) if isinstance(value, torch.Tensor)}
    for path, tensor in tensors.items():
        _require_ordinary(without_keys(path), tensor)
    if not tensors:
        raise Unrecordable(NO_TENSOR)
    return tensors


def require_no_object(named: dict[str, Any], packages: Sequence[str]) -> None:
    for path, value in all_leaves(named):
        if not (isinstance(value, torch.Tensor) or is_constant(value, packages) or _is_a_record(value, packages)):
            raise Unrecordable(f"`{without_keys(path)}` is a {type(value).__name__}")


def _require_ordinary(path: str, tensor: torch.Tensor) -> None:
    if tensor.is_meta or is_fake(tensor):  # no kernel runs, so any real call can stand for this one
        raise Unrecordable(f"`{path}` holds no values", options={})
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter):
        raise Unrecordable(f"`{path}` is a {type(tensor).__name__}")
    if tensor.device.type not in ("cpu", "cuda"):
        raise Unrecordable(f"`{path}` is on the {tensor.device.type} device")
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
        raise Unrecordable(f"`{path}` is not a dense tensor")


def is_constant(value: Any, packages: Sequence[str]) -> bool:
    """Whether it holds no state, and another process can rebuild it."""
    if isinstance(value, enum.Enum):
        return is_named_constant(value, packages)
    if isinstance(value, _PLAIN) or (type(value).__module__ == "numpy" and type(value).__name__ != "ndarray"):
        return True
    if is_container(value):
        return all(is_constant(item, packages) for item in (value.values() if isinstance(value, dict) else value))
    return is_named_constant(value, packages)


def is_named_constant(value: Any, packages: Sequence[str]) -> bool:
    """A function, a class or a member of an enum, of the packages or of torch."""
    named = type(value) if isinstance(value, enum.Enum) else value
    if not isinstance(named, FunctionType | BuiltinFunctionType | type) or "<" in named.__qualname__:
        return False
    return is_within(named.__module__ or "", [*packages, "torch", "builtins"])


def _is_a_record(value: Any, packages: Sequence[str]) -> bool:
    if not (dataclasses.is_dataclass(value) and is_named_constant(type(value), packages)):
        return False
    held = (getattr(value, field.name) for field in dataclasses.fields(value))
    return all(is_constant(each, packages) or _is_a_record(each, packages) for each in held)


def options(named: dict[str, Any], packages: Sequence[str]) -> dict[str, str]:
    """The traits of all but the tensors. Objects of one class are alike, unless they only hold constants."""
    found = {}
    for path, value in all_leaves(named):
        if is_constant(value, packages) or _is_a_record(value, packages):
            found[path] = getattr(value, "__qualname__", None) or repr(value)
        elif not isinstance(value, torch.Tensor):
            found[path] = f"a {type(value).__qualname__}"
    return found


def traits(tensors: dict[str, torch.Tensor], *, read_values: bool) -> dict[str, str]:
    """Reading values waits for the GPU, so it is for the first calls only."""
    found = {}
    for path, tensor in tensors.items():
        found[f"{path}:dtype"] = str(tensor.dtype).removeprefix("torch.")
        found[f"{path}:rank"] = str(tensor.dim())
        if tensor.requires_grad and torch.is_grad_enabled():
            found[f"{path}:grad"] = "yes"
        if read_values and tensor.dtype in (torch.int32, torch.int64) and bool((tensor < 0).any()):
            found[f"{path}:negative"] = "yes"  # an ignored label, as a rule
    found[":equal sizes"] = _equal_sizes(list(tensors.values()))
    return found


def _equal_sizes(tensors: list[torch.Tensor]) -> str:
    """Which sizes are equal, as in "0,1 1". Calls that differ in it show which must be."""
    labels: dict[int, str] = {}
    shapes = [[labels.setdefault(size, str(len(labels))) for size in tensor.shape] for tensor in tensors]
    return " ".join(",".join(shape) for shape in shapes)


def size_in_bytes(tensors: dict[str, torch.Tensor]) -> int:
    return sum(tensor.numel() * tensor.element_size() for tensor in tensors.values())


def cost(tensors: dict[str, torch.Tensor]) -> int:
    """A tiny call, a size of 1 and a square tensor all hide mistakes in indexing."""
    largest = max(tensors.values(), key=torch.Tensor.numel)
    penalties = 0
    if any(tensor.numel() == 0 for tensor in tensors.values()):
        penalties += 64
    if largest.numel() < _FEWEST_USEFUL_ELEMENTS:
        penalties += 4
    if 1 in largest.shape:
        penalties += 2
    if len(set(largest.shape)) < largest.dim():
        penalties += 1
    return size_in_bytes(tensors) + PENALTY * penalties

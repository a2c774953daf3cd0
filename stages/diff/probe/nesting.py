"""The tensors in a call's arguments and result, by their paths, and putting others in their places."""

import dataclasses
import inspect
from collections.abc import Mapping, MutableMapping
from functools import cache
from typing import Any

from torch import Tensor, nn

from ...checker.kernels.arguments.trees import outputs_of
from .store import is_ordinary


@cache
def _positional_names(forward: Any) -> tuple[str, ...]:
    parameters = list(inspect.signature(forward).parameters.values())[1:]
    return tuple(each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD))


def _shown(key: Any) -> Any:
    """A dict's keys may be private data."""
    return key if isinstance(key, int) or (isinstance(key, str) and key.isidentifier()) else "…"


def _tensors(named: Mapping[str, Any]) -> dict[str, Tensor]:
    """Each only once. A parameter is compared as a weight, and must stay the object that it is."""
    found: dict[int, tuple[str, Tensor]] = {}
    for name, value in named.items():
        for path, leaf in outputs_of(value, _shown, name):
            if is_ordinary(leaf) and not isinstance(leaf, nn.Parameter):
                found.setdefault(id(leaf), (f"{path}{len(found)}" if "…" in path else path, leaf))
    return dict(found.values())


def inputs(module: nn.Module, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Tensor]:
    """By name, however they were passed."""
    forward = type(module).forward
    names = _positional_names(forward) if inspect.isfunction(forward) else ()
    named = {names[index] if index < len(names) else f"args[{index}]": value for index, value in enumerate(args)}
    return _tensors({**named, **kwargs})


def outputs(result: Any) -> dict[str, Tensor]:
    return _tensors({"output": result})


def replaced(value: Any, others: Mapping[int, Tensor]) -> Any:
    """`others` is by the id of the tensor to replace. A container that can change stays the same object."""
    if isinstance(value, Tensor) or not others:
        return others.get(id(value), value)
    if isinstance(value, tuple):
        items = [replaced(item, others) for item in value]
        if all(new is old for new, old in zip(items, value, strict=True)):
            return value
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    if isinstance(value, list | MutableMapping):
        container: Any = value
        for key, item in list(enumerate(value) if isinstance(value, list) else value.items()):
            if (new := replaced(item, others)) is not item:
                container[key] = new
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        for field in dataclasses.fields(value):
            object.__setattr__(value, field.name, replaced(getattr(value, field.name), others))
    return value

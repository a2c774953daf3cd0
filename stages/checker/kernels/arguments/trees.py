"""Tensors inside nested arguments and results, each named by the way to it."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from ....internals.dispatch import pytree

Kind = TypeVar("Kind")


def map_named(function: Callable[[str, Any], Any], name: str, value: Any) -> Any:
    """Replaces each leaf of one argument. A nested leaf is named like `state[0]`."""
    if isinstance(value, torch.Size):
        value = tuple(value)
    return pytree.tree_map_with_path(lambda path, leaf: function(name + pytree.keystr(path), leaf), value)


def with_each(
    kind: type[Kind], function: Callable[[Kind], Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    """Replaces each object of this kind in a call's arguments."""

    def replaced(argument: Any) -> Any:
        if isinstance(argument, kind):
            return function(argument)
        is_plain = argument is None or isinstance(argument, int | float | str)  # a pytree is slow, and rarely needed
        return argument if is_plain else pytree.tree_map_only(kind, function, argument)

    return [replaced(each) for each in args], {name: replaced(each) for name, each in kwargs.items()}


def outputs_of(result: Any, shown: Callable[[Any], Any], path: str = "output") -> Iterator[tuple[str, Any]]:
    """Every leaf but None. Each path is Python that reaches it, with a dict's keys as they are `shown`.

    Unlike a pytree, this enters any dataclass.
    """
    if isinstance(result, Mapping):
        for key, item in result.items():
            yield from outputs_of(item, shown, f"{path}[{shown(key)!r}]")
    elif isinstance(result, tuple | list):
        for index, item in enumerate(result):
            yield from outputs_of(item, shown, f"{path}[{index}]")
    elif dataclasses.is_dataclass(result) and not isinstance(result, type | Tensor):
        for field in dataclasses.fields(result):
            yield from outputs_of(getattr(result, field.name), shown, f"{path}.{field.name}")
    elif result is not None:
        yield path, result

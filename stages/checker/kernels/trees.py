"""Tensors inside nested arguments and results, each named by the way to it."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree


def map_named(function: Callable[[str, Any], Any], name: str, value: Any) -> Any:
    """Replaces each leaf of one argument. A nested leaf is named like `state[0]`."""
    if isinstance(value, torch.Size):
        value = tuple(value)
    return pytree.tree_map_with_path(lambda path, leaf: function(name + pytree.keystr(path), leaf), value)


def outputs_of(result: Any, path: str = "output") -> Iterator[tuple[str, Any]]:
    """Every leaf but None. Each path is Python that reaches it. Unlike a pytree, this enters any dataclass."""
    if isinstance(result, Mapping):
        for key, item in result.items():
            yield from outputs_of(item, f"{path}[{key!r}]")
    elif isinstance(result, tuple | list):
        for index, item in enumerate(result):
            yield from outputs_of(item, f"{path}[{index}]")
    elif dataclasses.is_dataclass(result) and not isinstance(result, type | Tensor):
        for field in dataclasses.fields(result):
            yield from outputs_of(getattr(result, field.name), f"{path}.{field.name}")
    elif result is not None:
        yield path, result

"""Pickling a module that has a parametrization, such as `weight_norm`. Torch gives each a class that refuses to be."""

from typing import Any

from torch import nn
from torch.nn.utils import parametrize


def reduced(module: nn.Module) -> tuple[Any, ...]:
    """As `__reduce__` would return it."""
    return _empty, (parametrize.type_before_parametrizations(module),), dict(vars(module)), None, None, _fill


def _empty(kind: type) -> Any:
    return object.__new__(kind)


def _fill(module: Any, state: dict[str, Any]) -> None:
    vars(module).update(state)
    parametrize._inject_new_class(module)
    for name in module.parametrizations:
        parametrize._inject_property(module, name)

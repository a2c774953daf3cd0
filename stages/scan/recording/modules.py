"""What the recorder needs to know of a module whose `forward` is called."""

from types import MethodType

import torch
from torch import nn

from ...internals.imports import is_within
from .journal import TRAINS

# Each case copies a module's weights and judges their gradients. Above this, its blocks are checked in its place.
_MOST_WEIGHTS = 1 << 22


def gives_way_to_its_blocks(module: nn.Module, packages: list[str]) -> bool:
    if sum(each.numel() for each in module.parameters()) <= _MOST_WEIGHTS:
        return False
    forwards = (type(part).forward for part in module.modules() if part is not module)
    return any(is_within(str(forward.__module__), packages) for forward in forwards)


def unwrapped(module: nn.Module, kind: type[nn.Module]) -> nn.Module:
    """A shallow copy of this class, without a `forward` that was put on the object, as accelerate puts one."""

    def is_its_own_method(value: object) -> bool:
        return isinstance(value, MethodType) and value.__self__ is module and value.__name__ == "forward"

    if type(module) is kind and "forward" not in vars(module):
        return module
    twin = object.__new__(kind)
    vars(twin).update({name: value for name, value in vars(module).items() if not is_its_own_method(value)})
    vars(twin).pop("forward", None)
    return twin


def traits(module: nn.Module, *, is_a_block: bool) -> dict[str, str]:
    """Of a model's repeated blocks, one of each class is enough."""
    found = {":training": str(module.training)}
    if torch.is_grad_enabled() and any(each.requires_grad for each in module.parameters()):
        found[TRAINS] = "yes"
    if not is_a_block:
        settings = [value for value in vars(module).values() if value is None or type(value) in (bool, str)]
        found[":settings"] = repr([*settings, *(type(part).__name__ for part in module.children())])
    return found


def flags_that_are_on(module: nn.Module) -> list[str]:
    return [name for part in module.modules() for name, value in vars(part).items() if value is True]

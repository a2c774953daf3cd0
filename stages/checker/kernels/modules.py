"""Giving a module and its reference the same weights."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from . import draws
from .recipes import seed_of
from .subject import Unusable

_SPREAD_OF_CONSTANTS = 0.1


def plain_name(name: str) -> str:
    """torch.compile wraps a module, and adds a part to every name in it."""
    return name.replace("_orig_mod.", "")


def parameters_of(module: nn.Module) -> dict[str, nn.Parameter]:
    return {plain_name(name): parameter for name, parameter in module.named_parameters()}


def buffers_of(module: nn.Module) -> dict[str, Tensor]:
    return {plain_name(name): buffer for name, buffer in module.named_buffers()}


def build(origin: Callable[..., Any], options: Mapping[str, Any], seed: int) -> nn.Module:
    """A new module each time, so that no case sees what another left in it."""
    if isinstance(origin, nn.Module):
        return copy.deepcopy(origin)
    torch.default_generator.manual_seed(seed)
    module = origin(**options)
    if not isinstance(module, nn.Module):
        raise Unusable(f"the factory returned a {type(module).__name__}, not an nn.Module")
    return module


def shared_weights(reference: nn.Module, candidate: nn.Module, seed: int) -> dict[str, Tensor]:
    """The reference's parameters and saved buffers. Ones and zeros are moved: they would hide being ignored."""
    theirs, ours = parameters_of(reference), parameters_of(candidate)
    for name in sorted(theirs.keys() ^ ours.keys()):
        side = "reference" if name in theirs else "candidate"
        raise Unusable(f"only the {side} has a parameter '{name}'; the two modules must name their parameters alike")
    weights = {}
    for name, parameter in theirs.items():
        if parameter.shape != ours[name].shape:
            shapes = f"{list(parameter.shape)} in the reference and {list(ours[name].shape)} in the candidate"
            raise Unusable(f"the parameter '{name}' has shape {shapes}")
        value = parameter.detach().to("cpu", copy=True)
        if value.is_floating_point() and value.numel() and value.min() == value.max():
            spread = _SPREAD_OF_CONSTANTS * (abs(float(value.max())) or 1)
            value = value + draws.normal(list(value.shape), seed_of(seed, name), 0, spread)
        weights[name] = value
    saved = set(map(plain_name, reference.state_dict())) & set(map(plain_name, candidate.state_dict()))
    buffers = {name: buffer for name, buffer in buffers_of(reference).items() if name in saved}
    return weights | {name: buffer.detach().to("cpu", copy=True) for name, buffer in buffers.items()}


def load(module: nn.Module, weights: dict[str, Tensor], dtype: torch.dtype, device: str) -> nn.Module:
    """Reproducers quote this function."""
    for name, tensor in [*module.to(device, dtype).named_parameters(), *module.named_buffers()]:
        tensor.data.copy_(weights.get(name.replace("_orig_mod.", ""), tensor))
    return module

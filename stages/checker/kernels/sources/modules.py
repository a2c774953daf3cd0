"""Giving a module and its reference the same weights."""

import copy
from collections.abc import Callable, Collection, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from ..arguments import draws
from ..arguments.recipes import seed_of
from ..subject import Unusable

_SPREAD_OF_CONSTANTS = 0.1


def plain_name(name: str) -> str:
    """torch.compile wraps a module, and adds a part to every name in it."""
    return name.replace("_orig_mod.", "")


def parameters_of(module: nn.Module) -> dict[str, nn.Parameter]:
    return {plain_name(name): parameter for name, parameter in module.named_parameters()}


def buffers_of(module: nn.Module) -> dict[str, Tensor]:
    return {plain_name(name): buffer for name, buffer in module.named_buffers()}


def copied(module: nn.Module) -> nn.Module:
    """An attribute that cannot be copied, such as a stream or a compiled extension, is shared."""
    try:
        return copy.deepcopy(module)
    except Exception:
        attributes = (value for part in module.modules() for name, value in vars(part).items() if name != "_modules")
        return copy.deepcopy(module, {id(value): value for value in attributes if not _can_be_copied(value)})


def _can_be_copied(value: Any) -> bool:
    try:
        copy.deepcopy(value)
    except Exception:
        return False
    return True


def build(origin: Callable[..., Any], options: Mapping[str, Any], seed: int) -> nn.Module:
    """A new module each time, so that no case sees what another left in it."""
    if not isinstance(origin, nn.Module):
        torch.default_generator.manual_seed(seed)
    module = copied(origin) if isinstance(origin, nn.Module) else origin(**options)
    if not isinstance(module, nn.Module):
        raise Unusable(f"the factory returned a {type(module).__name__}, not an nn.Module")
    for part in module.modules():
        if not list(part.parameters()):  # its author may have forgotten to register its weights
            for name, value in list(vars(part).items()):
                if isinstance(value, Tensor) and value.requires_grad:
                    setattr(part, name, nn.Parameter(value.detach().clone()))
    return module


def _paired(theirs: Mapping[str, Tensor], ours: Mapping[str, Tensor]) -> dict[str, str]:
    """By name; or else by order and shape, and a `bias` with a `bias` where there is a choice."""
    pairs = {name: name for name in theirs if name in ours and theirs[name].shape == ours[name].shape}
    if len(pairs) == len(theirs):
        return pairs
    pairs.clear()  # a name such as `1.weight` may have moved to another layer
    for name, tensor in theirs.items():
        unpaired = (own for own in ours if own not in pairs.values())
        fitting = [own for own in unpaired if ours[own].squeeze().shape == tensor.squeeze().shape]
        alike = [own for own in fitting if own.rpartition(".")[2] == name.rpartition(".")[2]]
        if fitting:
            pairs[name] = (alike or fitting)[0]
    return pairs


def candidates_names(reference: nn.Module, candidate: nn.Module) -> dict[str, str]:
    """For each parameter of the reference, and each buffer that both save."""
    theirs, ours = parameters_of(reference), parameters_of(candidate)
    pairs = _paired(theirs, ours)
    unpaired = [("reference", name, each) for name, each in theirs.items() if name not in pairs]
    unpaired += [("candidate", name, each) for name, each in ours.items() if name not in pairs.values()]
    for side, name, parameter in unpaired:
        raise Unusable(f"only the {side} has a parameter '{name}', or another of the shape {list(parameter.shape)}")

    def saved_buffers(module: nn.Module) -> dict[str, Tensor]:
        saved = set(map(plain_name, module.state_dict()))
        return {name: buffer for name, buffer in buffers_of(module).items() if name in saved}

    their_buffers, our_buffers = saved_buffers(reference), saved_buffers(candidate)
    if all(name == own for name, own in pairs.items()):
        their_buffers = {name: buffer for name, buffer in their_buffers.items() if name in our_buffers}
    return pairs | _paired(their_buffers, our_buffers)


def shared_weights(reference: nn.Module, names: Collection[str], seed: int) -> dict[str, Tensor]:
    """Its parameters and these of its buffers. Ones and zeros are moved: they would hide being ignored."""
    weights = {}
    for name, parameter in parameters_of(reference).items():
        value = parameter.detach().to("cpu", copy=True)
        if value.is_floating_point() and value.numel() and value.min() == value.max():
            spread = _SPREAD_OF_CONSTANTS * (abs(float(value.max())) or 1)
            value = value + draws.normal(list(value.shape), seed_of(seed, name), 0, spread)
        weights[name] = value
    buffers = {name: buffer for name, buffer in buffers_of(reference).items() if name in names}
    return weights | {name: buffer.detach().to("cpu", copy=True) for name, buffer in buffers.items()}


def own_dtypes(reference: nn.Module, candidate: nn.Module, names: Mapping[str, str]) -> dict[str, torch.dtype]:
    """Of the parameters that the candidate keeps narrower than the reference does, and than its inputs may be."""
    ours = parameters_of(candidate)
    pairs = ((names[name], parameter) for name, parameter in parameters_of(reference).items())
    return {own: ours[own].dtype for own, theirs in pairs if ours[own].itemsize < theirs.itemsize <= 4}


def load(module: nn.Module, weights: dict[str, Tensor], dtype: torch.dtype, device: str, kept: Any) -> nn.Module:
    """`kept` has the dtypes of the weights that keep their own. Reproducers quote this function."""
    for name, tensor in [*module.to(device, dtype).named_parameters(), *module.named_buffers()]:
        name = name.replace("_orig_mod.", "")
        tensor.data = tensor.data.to(kept.get(name, tensor.dtype)).copy_(
            weights.get(name, tensor.data).reshape(tensor.shape)
        )
    return module

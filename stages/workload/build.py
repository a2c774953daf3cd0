"""From a job's settings to a model and an optimizer."""

import random
from typing import Any

import numpy
import torch
from torch import nn

from jobrunner.api import Failed
from jobrunner.sdk import refs

from ..checker.optimizers.any_optimizer import AnyOptimizer, Combined, construct
from ..checker.optimizers.groups import IGNORES_GROUPS, GroupWatch
from ..internals.checkpointing import WRAPPER_PREFIX
from ..shared.devices import TORCH_NAMES, Dtype
from .gpt import GPT
from .llama import Llama
from .settings import Method, Workload

_NO_DECAY = {"weight_decay": 0.0}


def new_model(workload: Workload, vocab: int, seed: int, device: str) -> nn.Module:
    """The same weights for the same seed and device."""
    random.seed(seed)
    numpy.random.seed(seed)
    torch.manual_seed(seed)
    shape = workload.model
    with torch.device(device):
        if shape.family == "llama":
            return Llama(vocab, shape.layers, shape.width, shape.heads)
        if not shape.factory:
            return GPT(vocab, workload.context, shape.layers, shape.width, shape.heads)
        model = refs.load(shape.factory)(**shape.options)
    if not isinstance(model, nn.Module):
        raise Failed(f"{shape.factory} returned a {type(model).__name__}, not a torch.nn.Module")
    if not any(weight.requires_grad for weight in model.parameters()):
        raise Failed(f"the model from {shape.factory} has no parameter to train")
    return model if device == "meta" else model.to(device)


def cast_weights(model: nn.Module, dtype: Dtype) -> None:
    """Unlike `Module.to`, leaves buffers such as rotary tables at their precision."""
    for weight in model.parameters():
        if weight.is_floating_point():
            weight.data = weight.data.to(getattr(torch, TORCH_NAMES[dtype]))


def _groups(weights: list[nn.Parameter]) -> list[dict[str, Any]]:
    """Weight decay applies to matrices only."""
    groups: list[dict[str, Any]] = [
        {"params": [weight for weight in weights if weight.dim() >= 2]},
        {"params": [weight for weight in weights if weight.dim() < 2], **_NO_DECAY},
    ]
    return [group for group in groups if group["params"]]


def parameter_names(model: nn.Module) -> dict[nn.Parameter, str]:
    """Of what is trained, and the same however the model is wrapped."""
    bare = model.module if isinstance(model, nn.parallel.DistributedDataParallel) else model
    trained = ((name, weight) for name, weight in bare.named_parameters() if weight.requires_grad)
    return {weight: name.replace(WRAPPER_PREFIX, "") for name, weight in trained}


def new_optimizer(model: nn.Module, workload: Workload, method: Method) -> tuple[AnyOptimizer, str | None]:
    """The optimizer, and a note for the reader if it treats the model otherwise than the groups say."""
    names = parameter_names(model)
    factory = refs.load(method.optimizer)
    options = {"lr": workload.lr, **workload.options, **method.options}
    matrices = [weight for weight in names if weight.dim() == 2]
    rest = [weight for weight in names if weight.dim() != 2]
    try:
        with GroupWatch(_NO_DECAY) as watch:
            optimizer = construct(factory, _groups(list(names)), names, options)
    except (ValueError, AssertionError):
        if not matrices or not rest:
            raise
    else:
        if watch.dropped(optimizer, [weight for weight in rest if weight.dim() < 2]):
            return optimizer, f"{method.optimizer} {IGNORES_GROUPS}, so it decays biases and gains too"
        return optimizer, None
    # Muon takes matrices only. If the options were at fault instead, this raises the same error again.
    of_matrices = construct(factory, _groups(matrices), names, options)
    of_rest = torch.optim.AdamW(rest, lr=workload.lr, weight_decay=0.0)
    note = f"{method.optimizer} takes only matrices, so AdamW at lr {workload.lr:g} has the other {len(rest)} tensors"
    return Combined([of_matrices, of_rest]), note

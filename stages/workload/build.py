"""From a job's settings to a model and an optimizer."""

import random
from typing import Any

import numpy
import torch
from torch import nn

from jobrunner.api import Failed
from jobrunner.sdk import refs

from ..shared.devices import TORCH_NAMES, Dtype
from .gpt import GPT
from .settings import Method, Workload


def new_model(workload: Workload, vocab: int, seed: int, device: str) -> nn.Module:
    """The same weights for the same seed and device."""
    random.seed(seed)
    numpy.random.seed(seed)
    torch.manual_seed(seed)
    shape = workload.model
    with torch.device(device):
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


def new_optimizer(model: nn.Module, workload: Workload, method: Method) -> torch.optim.Optimizer:
    """Weight decay applies to matrices only."""
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    groups: list[dict[str, Any]] = [
        {"params": [weight for weight in trained if weight.dim() >= 2]},
        {"params": [weight for weight in trained if weight.dim() < 2], "weight_decay": 0.0},
    ]
    given = {"lr": workload.lr, **workload.options, **method.options}
    options = {key: tuple(value) if isinstance(value, list) else value for key, value in given.items()}
    return refs.load(method.optimizer)([group for group in groups if group["params"]], **options)

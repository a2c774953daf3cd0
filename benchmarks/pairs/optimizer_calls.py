"""A few steps, written by hand, that show each optimizer's bug without the checker. No job sees these.

Each takes the optimizer's factory and returns how far the weights moved.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

Factory = Callable[..., torch.optim.Optimizer]


def take_steps(optimizer: torch.optim.Optimizer, weights: Tensor, count: int, scale: float = 1.0) -> Tensor:
    start = weights.detach().clone()
    for _ in range(count):
        weights.grad = scale * torch.randn_like(weights)
        optimizer.step()
    return weights.detach() - start


def ordinary_steps(factory: Factory, scale: float = 1.0, **options: Any) -> Tensor:
    weights = nn.Parameter(torch.randn(32))
    return take_steps(factory([weights], **options), weights, 10, scale)


def new_rate_after_load(factory: Factory) -> Tensor:
    weights = nn.Parameter(torch.randn(32))
    optimizer = factory([weights], lr=1.0)
    optimizer.load_state_dict(optimizer.state_dict())
    optimizer.param_groups[0]["lr"] = 0.25
    return take_steps(optimizer, weights, 1)


def step_after_load(factory: Factory) -> Tensor:
    if factory is not torch.optim.AdamW:
        factory = functools.partial(factory, master_weight_bits=24)
    weights = nn.Parameter(torch.randn(64, dtype=torch.bfloat16))
    optimizer = factory([weights], lr=1.0)
    take_steps(optimizer, weights, 1)
    resumed = factory([weights], lr=1.0)
    resumed.load_state_dict(optimizer.state_dict())
    return take_steps(resumed, weights, 1)


def late_first_gradient(factory: Factory) -> Tensor:
    early, late = nn.Parameter(torch.randn(32)), nn.Parameter(torch.randn(32))
    optimizer = factory([early, late], lr=0.1)
    take_steps(optimizer, early, 1)
    late.grad = torch.randn(32)
    return take_steps(optimizer, early, 1)


def group_without_gradients(factory: Factory) -> Tensor:
    busy, idle = nn.Parameter(torch.randn(32)), nn.Parameter(torch.randn(32))
    return take_steps(factory([{"params": [busy]}, {"params": [idle]}], lr=0.1, foreach=True), busy, 3)


def steps_with(**options: Any) -> Callable[[Factory], Tensor]:
    return functools.partial(ordinary_steps, **options)


# By pair. FlashOptim's have none, as it needs a GPU.
TRIGGERS: dict[str, Callable[[Factory], Tensor]] = {
    "lookahead_groups": new_rate_after_load,
    "adopt_order": steps_with(lr=1.0, betas=(0.9, 0.5)),
    "portable_flash_load": step_after_load,
    "lion_momentum": steps_with(lr=0.1),
    "sgdp_nesterov": steps_with(lr=0.1, momentum=0.9, nesterov=True),
    "adamg_bias": steps_with(lr=1.0, p=0.2),
    "ademamix_cautious": steps_with(lr=0.1, cautious=True),
    "grokfast_delay": steps_with(lr=0.1, grokfast_after_step=3),
    "adamp_late_gradient": late_first_gradient,
    "adamp_zero_gradient": steps_with(lr=0.1, weight_decay=0.1, scale=0.0),
    "sgd_first_momentum": steps_with(lr=0.1, momentum=0.9, weight_decay=0.5, dampening=True, torch_init=True),
    "lars_decay": steps_with(lr=1.0, weight_decay=0.5),
    "schedule_free_idle_group": group_without_gradients,
}

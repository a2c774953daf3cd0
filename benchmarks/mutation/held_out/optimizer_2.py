"""RMSprop, centred or with momentum as options."""

from typing import Any

import torch
from torch import Tensor

from mutation.stepper import Stepper

OPTIONS = {
    "lr": [1e-2, 0.1],
    "alpha": [0.99, 0.8],
    "eps": [1e-8, 1e-2],
    "weight_decay": [0.0, 0.5],
    "momentum": [0.0, 0.9],
    "centered": [False, True],
}
reference = torch.optim.RMSprop


def update(param: Tensor, grad: Tensor, state: dict[str, Any], group: dict[str, Any]) -> None:
    if not state:
        for name in ("square_avg", "grad_avg", "momentum_buffer"):
            state[name] = torch.zeros_like(param, dtype=torch.float32)
    alpha = group["alpha"]
    grad = grad + group["weight_decay"] * param
    square = state["square_avg"].copy_(alpha * state["square_avg"] + (1.0 - alpha) * grad * grad)
    if group["centered"]:
        mean = state["grad_avg"].copy_(alpha * state["grad_avg"] + (1.0 - alpha) * grad)
        square = (square - mean * mean).clamp(min=0.0)
    direction = grad / (torch.sqrt(square) + group["eps"])
    if group["momentum"] > 0.0:
        direction = state["momentum_buffer"].copy_(group["momentum"] * state["momentum_buffer"] + direction)
    param -= group["lr"] * direction


def candidate(
    params: Any,
    lr: float = 1e-2,
    alpha: float = 0.99,
    eps: float = 1e-8,
    weight_decay: float = 0.0,
    momentum: float = 0.0,
    centered: bool = False,
) -> Stepper:
    return Stepper(
        params, update, lr=lr, alpha=alpha, eps=eps, weight_decay=weight_decay, momentum=momentum, centered=centered
    )

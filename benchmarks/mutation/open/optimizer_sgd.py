"""SGD with momentum."""

from typing import Any

import torch
from torch import Tensor

from mutation.stepper import Stepper

OPTIONS = {
    "lr": [1e-2, 0.1],
    "momentum": [0.9, 0.0, 0.5],
    "dampening": [0.0, 0.3],
    "weight_decay": [0.0, 0.5],
    "nesterov": [False, True],
    "maximize": [False, True],
}
reference = torch.optim.SGD


def update(param: Tensor, grad: Tensor, state: dict[str, Any], group: dict[str, Any]) -> None:
    grad = grad.to_dense()
    if group["maximize"]:
        grad = -grad
    grad = grad + group["weight_decay"] * param
    if group["momentum"] != 0.0:
        if state:
            buffer = state["momentum_buffer"]
            buffer.copy_(group["momentum"] * buffer + (1.0 - group["dampening"]) * grad)
        else:
            buffer = state["momentum_buffer"] = grad.to(torch.float32).clone()
        grad = grad + group["momentum"] * buffer if group["nesterov"] else buffer
    param -= group["lr"] * grad


def candidate(
    params: Any,
    lr: float = 1e-3,
    momentum: float = 0.0,
    dampening: float = 0.0,
    weight_decay: float = 0.0,
    nesterov: bool = False,
    maximize: bool = False,
) -> Stepper:
    return Stepper(
        params,
        update,
        lr=lr,
        momentum=momentum,
        dampening=dampening,
        weight_decay=weight_decay,
        nesterov=nesterov,
        maximize=maximize,
    )

"""Adadelta."""

from typing import Any

import torch
from torch import Tensor

from mutation.stepper import Stepper

OPTIONS = {
    "lr": [1.0, 0.1],
    "rho": [0.9, 0.5],
    "eps": [1e-6, 1e-2],
    "weight_decay": [0.0, 0.5],
    "maximize": [False, True],
}
reference = torch.optim.Adadelta


def update(param: Tensor, grad: Tensor, state: dict[str, Any], group: dict[str, Any]) -> None:
    if not state:
        state["square_avg"] = torch.zeros_like(param, dtype=torch.float32)
        state["acc_delta"] = torch.zeros_like(param, dtype=torch.float32)
    rho = group["rho"]
    if group["maximize"]:
        grad = -grad
    grad = grad + group["weight_decay"] * param
    state["square_avg"].copy_(rho * state["square_avg"] + (1.0 - rho) * grad * grad)
    delta = torch.sqrt(state["acc_delta"] + group["eps"]) / torch.sqrt(state["square_avg"] + group["eps"]) * grad
    state["acc_delta"].copy_(rho * state["acc_delta"] + (1.0 - rho) * delta * delta)
    param -= group["lr"] * delta


def candidate(
    params: Any, lr: float = 1.0, rho: float = 0.9, eps: float = 1e-6, weight_decay: float = 0.0, maximize: bool = False
) -> Stepper:
    return Stepper(params, update, lr=lr, rho=rho, eps=eps, weight_decay=weight_decay, maximize=maximize)

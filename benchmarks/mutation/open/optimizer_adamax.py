"""Adamax."""

from typing import Any

import torch
from torch import Tensor

from mutation.stepper import Stepper

OPTIONS = {"lr": [2e-3, 0.1], "betas": [(0.9, 0.999), (0.5, 0.8)], "eps": [1e-8, 1e-2], "weight_decay": [0.0, 0.5]}
reference = torch.optim.Adamax


def update(param: Tensor, grad: Tensor, state: dict[str, Any], group: dict[str, Any]) -> None:
    beta1, beta2 = group["betas"]
    if not state:
        state["step"] = 0
        state["exp_avg"] = torch.zeros_like(param, dtype=torch.float32)
        state["exp_inf"] = torch.zeros_like(param, dtype=torch.float32)
    state["step"] += 1
    grad = grad + group["weight_decay"] * param
    state["exp_avg"].copy_(beta1 * state["exp_avg"] + (1.0 - beta1) * grad)
    state["exp_inf"].copy_(torch.maximum(beta2 * state["exp_inf"], grad.abs() + group["eps"]))
    param -= group["lr"] / (1.0 - beta1 ** state["step"]) * state["exp_avg"] / state["exp_inf"]


def candidate(
    params: Any,
    lr: float = 2e-3,
    betas: tuple[float, float] = (0.9, 0.999),
    eps: float = 1e-8,
    weight_decay: float = 0.0,
) -> Stepper:
    return Stepper(params, update, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay)

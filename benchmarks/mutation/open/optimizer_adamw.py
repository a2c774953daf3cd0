"""AdamW, with AMSGrad as an option."""

from typing import Any

import torch
from torch import Tensor

from mutation.stepper import Stepper

OPTIONS = {
    "lr": [1e-3, 0.1],
    "betas": [(0.9, 0.999), (0.5, 0.8)],
    "eps": [1e-8, 1e-2],
    "weight_decay": [0.01, 0.0, 0.5],
    "amsgrad": [False, True],
    "maximize": [False, True],
}
reference = torch.optim.AdamW


def update(param: Tensor, grad: Tensor, state: dict[str, Any], group: dict[str, Any]) -> None:
    beta1, beta2 = group["betas"]
    if not state:
        state["step"] = 0
        for name in ("exp_avg", "exp_avg_sq", "max_exp_avg_sq"):
            state[name] = torch.zeros_like(param, dtype=torch.float32)
    state["step"] += 1
    if group["maximize"]:
        grad = -grad
    state["exp_avg"].copy_(beta1 * state["exp_avg"] + (1.0 - beta1) * grad)
    square = state["exp_avg_sq"].copy_(beta2 * state["exp_avg_sq"] + (1.0 - beta2) * grad * grad)
    if group["amsgrad"]:
        square = state["max_exp_avg_sq"].copy_(torch.maximum(state["max_exp_avg_sq"], square))
    denominator = torch.sqrt(square / (1.0 - beta2 ** state["step"])) + group["eps"]
    param *= 1.0 - group["lr"] * group["weight_decay"]
    param -= group["lr"] / (1.0 - beta1 ** state["step"]) * state["exp_avg"] / denominator


def candidate(
    params: Any,
    lr: float = 1e-3,
    betas: tuple[float, float] = (0.9, 0.999),
    eps: float = 1e-8,
    weight_decay: float = 0.01,
    amsgrad: bool = False,
    maximize: bool = False,
) -> Stepper:
    return Stepper(
        params, update, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, amsgrad=amsgrad, maximize=maximize
    )

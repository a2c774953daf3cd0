"""GELU, exact or by its tanh approximation."""

import math
from typing import Any

import torch
from torch import Tensor

INPUTS = {"x": ["rows", "width"]}
OPTIONS = {"approximate": [False, True]}


def reference(x: Tensor, approximate: bool = False) -> Tensor:
    if approximate:
        return 0.5 * x * (1 + torch.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return 0.5 * x * (1 + torch.erf(x / math.sqrt(2)))


class Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, approximate: bool) -> Tensor:
        flat = x.contiguous().view(-1).float()
        if approximate:
            step = torch.tanh(0.7978845608028654 * (flat + 0.044715 * flat * flat * flat))
        else:
            step = torch.erf(flat * 0.7071067811865476)
        ctx.save_for_backward(flat, step)
        ctx.approximate = approximate
        return (0.5 * flat * (1.0 + step)).view(x.shape).to(x.dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        flat, step = ctx.saved_tensors
        if ctx.approximate:
            slope = (1.0 - step * step) * 0.7978845608028654 * (1.0 + 0.134145 * flat * flat)
        else:
            slope = 0.7978845608028654 * torch.exp(-0.5 * flat * flat)
        dx = grad.contiguous().view(-1) * (0.5 * (1.0 + step + flat * slope))
        return dx.view(grad.shape), None


def candidate(x: Tensor, approximate: bool = False) -> Tensor:
    return Function.apply(x, approximate)

"""A linear layer that splits its inner dimension into blocks."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

BLOCK = 128
INPUTS = {"x": ["rows", "inner"], "weight": ["columns", "inner"], "bias": {"shape": ["columns"], "optional": True}}
OPTIONS = {"alpha": [1.0, 0.5]}


def reference(x: Tensor, weight: Tensor, bias: Tensor | None, alpha: float = 1.0) -> Tensor:
    return F.linear(alpha * x, weight, bias)


def product(left: Tensor, right: Tensor) -> Tensor:
    total = left.new_zeros(left.shape[0], right.shape[1], dtype=torch.float32)
    with torch.autocast(left.device.type, enabled=False):
        for start in range(0, left.shape[1], BLOCK):
            total += left[:, start : start + BLOCK].float() @ right[start : start + BLOCK].float()
    return total


class Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, alpha: float) -> Tensor:
        out = product(x, weight.T) * alpha
        if bias is not None:
            out += bias
        ctx.save_for_backward(x, weight)
        ctx.alpha = alpha
        return out.to(x.dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        x, weight = ctx.saved_tensors
        dx = product(grad, weight) * ctx.alpha if ctx.needs_input_grad[0] else None
        dweight = product(grad.T, x) * ctx.alpha if ctx.needs_input_grad[1] else None
        dbias = grad.float().sum(0) if ctx.needs_input_grad[2] else None
        return dx, dweight, dbias, None


def candidate(x: Tensor, weight: Tensor, bias: Tensor | None, alpha: float = 1.0) -> Tensor:
    return Function.apply(x, weight, bias, alpha)

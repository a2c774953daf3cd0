"""The Huber loss of each row, over the elements that a mask keeps."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

BLOCK = 2048
INPUTS = {"x": ["rows", "width"], "target": ["rows", "width"], "keep": {"shape": ["rows", "width"], "dtype": "bool"}}
OPTIONS = {"delta": [1.0, 0.25]}


def reference(x: Tensor, target: Tensor, keep: Tensor, delta: float = 1.0) -> Tensor:
    return torch.where(keep, F.huber_loss(x, target, reduction="none", delta=delta), 0).mean(1)


class Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, target: Tensor, keep: Tensor, delta: float) -> Tensor:
        rows, width = x.shape
        error = torch.where(keep, x.float() - target.float(), 0.0)
        total = x.new_zeros(rows, dtype=torch.float32)
        for start in range(0, width, BLOCK):
            size = error[:, start : start + BLOCK].abs()
            total += torch.where(size < delta, 0.5 * size * size, delta * (size - 0.5 * delta)).sum(1)
        ctx.save_for_backward(error)
        ctx.delta = delta
        return (total / width).to(x.dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        (error,) = ctx.saved_tensors
        dx = error.clamp(-ctx.delta, ctx.delta) * grad[:, None] / error.shape[1]
        return dx, -dx, None, None


def candidate(x: Tensor, target: Tensor, keep: Tensor, delta: float = 1.0) -> Tensor:
    return Function.apply(x, target, keep, delta)

"""A moving average that keeps the length, with or without counting the padding."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

INPUTS = {"x": ["rows", "length"]}
OPTIONS = {"radius": [1, 3], "count_padding": [True, False]}


def reference(x: Tensor, radius: int = 1, count_padding: bool = True) -> Tensor:
    def pooled(values: Tensor) -> Tensor:
        return F.pad(values, (radius, radius)).unfold(1, 2 * radius + 1, 1).mean(2)

    return pooled(x) if count_padding else pooled(x) / pooled(torch.ones_like(x))


def window_sums(x: Tensor, radius: int) -> Tensor:
    length = x.shape[1]
    padded = F.pad(x, (radius, radius), value=0.0)
    total = torch.zeros_like(x, dtype=torch.float32)
    for start in range(2 * radius + 1):
        total += padded[:, start : start + length]
    return total


class Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, radius: int, count_padding: bool) -> Tensor:
        position = torch.arange(x.shape[1], device=x.device)
        first, last = position - radius, position + radius
        if not count_padding:
            first, last = first.clamp(min=0), last.clamp(max=x.shape[1] - 1)
        count = last - first + 1
        ctx.save_for_backward(count)
        ctx.radius = radius
        return (window_sums(x, radius) / count).to(x.dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        (count,) = ctx.saved_tensors
        return window_sums(grad.float() / count, ctx.radius), None, None


def candidate(x: Tensor, radius: int = 1, count_padding: bool = True) -> Tensor:
    return Function.apply(x, radius, count_padding)

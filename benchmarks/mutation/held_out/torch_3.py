"""Linear upsampling of each row by a whole factor."""

from typing import Any

import torch
from torch import Tensor

INPUTS = {"x": ["rows", "length"]}
OPTIONS = {"factor": [2, 3], "gain": [1.0, 0.5]}


def reference(x: Tensor, factor: int = 2, gain: float = 1.0) -> Tensor:
    following = torch.cat([x[:, 1:], x[:, -1:]], 1)
    steps = [x * (1 - step / factor) + following * (step / factor) for step in range(factor)]
    return torch.stack(steps, 2).flatten(1) * gain


class Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, factor: int, gain: float) -> Tensor:
        length = x.shape[1]
        position = torch.arange(length * factor, device=x.device)
        left = position // factor
        right = (left + 1).clamp(max=length - 1)
        share = (position % factor).float() / factor
        ctx.save_for_backward(left, right, share)
        ctx.shape, ctx.gain = x.shape, gain
        return ((x[:, left] * (1.0 - share) + x[:, right] * share) * gain).to(x.dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        left, right, share = ctx.saved_tensors
        scaled = grad.float() * ctx.gain
        total = grad.new_zeros(ctx.shape, dtype=torch.float32)
        total.index_add_(1, left, scaled * (1.0 - share))
        total.index_add_(1, right, scaled * share)
        return total, None, None


def candidate(x: Tensor, factor: int = 2, gain: float = 1.0) -> Tensor:
    return Function.apply(x, factor, gain)

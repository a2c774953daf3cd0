"""GroupNorm with two groups, on a flat view of each."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

INPUTS = {"x": ["batch", "2 * per_group", "length"], "weight": ["2 * per_group"]}
OPTIONS = {"eps": [1e-5, 1e-2]}


def reference(x: Tensor, weight: Tensor, eps: float = 1e-5) -> Tensor:
    groups = x.unflatten(1, (2, -1))
    return F.layer_norm(groups, groups.shape[2:], eps=eps).flatten(1, 2) * weight[:, None]


def grouped(x: Tensor) -> Tensor:
    batch, channels, length = x.shape
    return x.contiguous().view(batch, 2, channels // 2 * length).float()


class Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, eps: float) -> Tensor:
        groups = grouped(x)
        centred = groups - groups.mean(2, keepdim=True)
        deviation = torch.sqrt((centred * centred).mean(2, keepdim=True) + eps)
        normed = centred / deviation
        ctx.save_for_backward(normed, deviation, weight)
        return (normed.view(x.shape) * weight[:, None]).to(x.dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        normed, deviation, weight = ctx.saved_tensors
        scaled = grouped(grad.float() * weight[:, None])
        dx = (scaled - scaled.mean(2, keepdim=True) - normed * (scaled * normed).mean(2, keepdim=True)) / deviation
        return dx.view(grad.shape), (grad * normed.view(grad.shape)).sum((0, 2)), None


def candidate(x: Tensor, weight: Tensor, eps: float = 1e-5) -> Tensor:
    return Function.apply(x, weight, eps)

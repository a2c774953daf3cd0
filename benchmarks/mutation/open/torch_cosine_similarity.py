"""The cosine of each pair of rows, summed over blocks."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

BLOCK = 2048
INPUTS = {"a": ["rows", "width"], "b": ["rows", "width"]}
OPTIONS = {"eps": [1e-6, 1e-2]}


def reference(a: Tensor, b: Tensor, eps: float = 1e-6) -> Tensor:
    width = a.shape[1]
    return (F.rms_norm(a, [width], eps=eps / width) * F.rms_norm(b, [width], eps=eps / width)).mean(1)


def dot(left: Tensor, right: Tensor) -> Tensor:
    total = left.new_zeros(len(left), 1, dtype=torch.float32)
    for start in range(0, left.shape[1], BLOCK):
        block = slice(start, start + BLOCK)
        total += (left[:, block].float() * right[:, block]).sum(1, keepdim=True)
    return total


class Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, eps: float) -> Tensor:
        inverse_a, inverse_b = torch.rsqrt(dot(a, a) + eps), torch.rsqrt(dot(b, b) + eps)
        cosine = dot(a, b) * inverse_a * inverse_b
        ctx.save_for_backward(a, b, inverse_a, inverse_b, cosine)
        return cosine[:, 0].to(a.dtype, copy=True)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        a, b, inverse_a, inverse_b, cosine = ctx.saved_tensors
        unit_a, unit_b = a * inverse_a, b * inverse_b
        da = (unit_b - cosine * unit_a) * inverse_a * grad[:, None]
        db = (unit_a - cosine * unit_b) * inverse_b * grad[:, None]
        return da, db, None


def candidate(a: Tensor, b: Tensor, eps: float = 1e-6) -> Tensor:
    return Function.apply(a, b, eps)

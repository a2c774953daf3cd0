"""A residual sum and its RMSNorm, with both as outputs."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

INPUTS = {"x": ["rows", "width"], "residual": ["rows", "width"], "weight": ["width"]}
OPTIONS = {"eps": [1e-6, 1e-2], "alpha": [1.0, 2.0]}


def reference(
    x: Tensor, residual: Tensor, weight: Tensor, eps: float = 1e-6, alpha: float = 1.0
) -> tuple[Tensor, Tensor]:
    total = x + alpha * residual
    return F.rms_norm(total, weight.shape, weight, eps), total


class Function(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, residual: Tensor, weight: Tensor, eps: float, alpha: float
    ) -> tuple[Tensor, Tensor]:
        total = x.float() + alpha * residual.float()
        inverse = torch.rsqrt((total * total).mean(1, keepdim=True) + eps)
        normed = total * inverse
        ctx.save_for_backward(normed, inverse, weight)
        ctx.alpha = alpha
        return (normed * weight).to(x.dtype), total.to(x.dtype)

    @staticmethod
    def backward(ctx: Any, grad_out: Tensor, grad_total: Tensor) -> Any:
        normed, inverse, weight = ctx.saved_tensors
        scaled = grad_out.float() * weight
        dx = (scaled - normed * (scaled * normed).mean(1, keepdim=True)) * inverse + grad_total
        return dx, dx * ctx.alpha, (grad_out * normed).sum(0), None, None


def candidate(
    x: Tensor, residual: Tensor, weight: Tensor, eps: float = 1e-6, alpha: float = 1.0
) -> tuple[Tensor, Tensor]:
    return Function.apply(x, residual, weight, eps, alpha)

"""LayerNorm, whose weight gradient is summed over blocks of rows."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

BLOCK = 256
INPUTS = {"x": ["rows", "width"], "weight": ["width"], "bias": {"shape": ["width"], "optional": True}}
OPTIONS = {"eps": [1e-5, 1e-2]}


def reference(x: Tensor, weight: Tensor, bias: Tensor | None, eps: float = 1e-5) -> Tensor:
    return F.layer_norm(x, weight.shape, weight, bias, eps)


class Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, eps: float) -> Tensor:
        width = x.shape[1]
        centred = x.float() - x.float().sum(1, keepdim=True) / width
        inverse = torch.rsqrt((centred * centred).sum(1, keepdim=True) / width + eps)
        normed = centred * inverse
        out = normed * weight
        if bias is not None:
            out += bias
        ctx.save_for_backward(normed, inverse, weight)
        return out.to(x.dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        normed, inverse, weight = ctx.saved_tensors
        scaled = grad.float() * weight
        dx = (scaled - scaled.mean(1, keepdim=True) - normed * (scaled * normed).mean(1, keepdim=True)) * inverse
        dweight = torch.zeros_like(weight, dtype=torch.float32)
        for start in range(0, len(grad), BLOCK):
            dweight += (grad[start : start + BLOCK] * normed[start : start + BLOCK]).sum(0)
        dbias = grad.float().sum(0) if ctx.needs_input_grad[2] else None
        return dx, dweight, dbias, None


def candidate(x: Tensor, weight: Tensor, bias: Tensor | None, eps: float = 1e-5) -> Tensor:
    return Function.apply(x, weight, bias, eps)

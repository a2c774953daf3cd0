"""A causal depthwise convolution of four taps."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

INPUTS = {"x": ["channels", "length"], "weight": ["channels", 4]}
OPTIONS = {"dilation": [1, 2], "silu": [False, True]}


def reference(x: Tensor, weight: Tensor, dilation: int = 1, silu: bool = False) -> Tensor:
    windows = F.pad(x, (3 * dilation, 0)).unfold(1, 3 * dilation + 1, 1)[:, :, ::dilation]
    out = (windows * weight[:, None]).sum(2)
    return F.silu(out) if silu else out


class Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, dilation: int, silu: bool) -> Tensor:
        length, taps = x.shape[1], weight.shape[1]
        padded = F.pad(x.float(), ((taps - 1) * dilation, 0))
        total = torch.zeros_like(x, dtype=torch.float32)
        for tap in range(taps):
            total += padded[:, tap * dilation : tap * dilation + length] * weight[:, tap, None]
        ctx.save_for_backward(padded, weight, total.clone())
        ctx.dilation, ctx.silu = dilation, silu
        return (total * torch.sigmoid(total) if silu else total).to(x.dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        padded, weight, total = ctx.saved_tensors
        grad = grad.float()
        if ctx.silu:
            sigmoid = torch.sigmoid(total)
            grad = grad * sigmoid * (1.0 + total * (1.0 - sigmoid))
        dpadded, dweight = torch.zeros_like(padded), torch.empty_like(weight)
        length = grad.shape[1]
        for tap in range(weight.shape[1]):
            start = tap * ctx.dilation
            dpadded[:, start : start + length] += grad * weight[:, tap, None]
            dweight[:, tap] = (grad * padded[:, start : start + length]).sum(1)
        return dpadded[:, -length:], dweight, None, None


def candidate(x: Tensor, weight: Tensor, dilation: int = 1, silu: bool = False) -> Tensor:
    return Function.apply(x, weight, dilation, silu)

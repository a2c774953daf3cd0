"""Softmax or its logarithm, on rows that are padded to whole blocks."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

BLOCK = 32
INPUTS = {"logits": ["rows", "width"]}
OPTIONS = {"temperature": [1.0, 0.7], "log": [False, True]}


def reference(logits: Tensor, temperature: float = 1.0, log: bool = False) -> Tensor:
    return (torch.log_softmax if log else torch.softmax)(logits / temperature, 1)


class Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, temperature: float, log: bool) -> Tensor:
        width = logits.shape[1]
        padded = F.pad(logits.float() / temperature, (0, -width % BLOCK), value=float("-inf"))
        shifted = padded - padded.amax(1, keepdim=True)
        weights = torch.exp(shifted)
        total = weights.sum(1, keepdim=True)
        ctx.save_for_backward(weights[:, :width] / total)
        ctx.temperature, ctx.log = temperature, log
        out = shifted[:, :width] - torch.log(total) if log else weights[:, :width] / total
        return out.to(logits.dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        (weights,) = ctx.saved_tensors
        grad = grad.float()
        if ctx.log:
            dlogits = grad - weights * grad.sum(1, keepdim=True)
        else:
            dlogits = weights * (grad - (grad * weights).sum(1, keepdim=True))
        return dlogits / ctx.temperature, None, None


def candidate(logits: Tensor, temperature: float = 1.0, log: bool = False) -> Tensor:
    return Function.apply(logits, temperature, log)

"""A scaled embedding, whose padding row gets no gradient."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

BLOCK = 256
SURROGATE = True  # the padding row's gradient is not its slope
INPUTS = {"table": ["entries", "width"], "index": {"shape": ["tokens"], "below": "entries"}}
OPTIONS = {"scale": [1.0, 8.0], "padded": [False, True]}


def reference(table: Tensor, index: Tensor, scale: float = 1.0, padded: bool = False) -> Tensor:
    return F.embedding(index, table, padding_idx=0 if padded else None) * scale


class Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, index: Tensor, scale: float, padded: bool) -> Tensor:
        width = table.shape[1]
        offsets = index[:, None] * width + torch.arange(width, device=table.device)
        ctx.save_for_backward(index)
        ctx.shape, ctx.scale, ctx.padded = table.shape, scale, padded
        return (table.contiguous().view(-1)[offsets].float() * scale).to(table.dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        (index,) = ctx.saved_tensors
        total = grad.new_zeros(ctx.shape, dtype=torch.float32)
        for start in range(0, len(index), BLOCK):
            rows, values = index[start : start + BLOCK], grad[start : start + BLOCK].float() * ctx.scale
            if ctx.padded:
                values = values.masked_fill(rows[:, None] == 0, 0.0)
            total.index_add_(0, rows, values)
        return total, None, None, None


def candidate(table: Tensor, index: Tensor, scale: float = 1.0, padded: bool = False) -> Tensor:
    return Function.apply(table, index, scale, padded)

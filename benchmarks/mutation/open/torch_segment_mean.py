"""The sum or mean of the rows of each of five segments. A row labelled -1 belongs to none."""

from typing import Any

import torch
from torch import Tensor

BLOCK = 256
INPUTS = {"x": ["rows", "width"], "segment": {"shape": ["rows"], "below": 5, "also": [-1]}}
OPTIONS = {"average": [True, False]}


def reference(x: Tensor, segment: Tensor, average: bool = True) -> Tensor:
    members = (segment == torch.arange(5, device=x.device)[:, None]).double()
    if average:
        members = members / members.sum(1, keepdim=True).clamp(min=1)
    return members.to(x.dtype) @ x


class Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, segment: Tensor, average: bool) -> Tensor:
        belongs, index = segment >= 0, segment.clamp(min=0)
        total = x.new_zeros(5, x.shape[1], dtype=torch.float32)
        for start in range(0, len(x), BLOCK):
            block = slice(start, start + BLOCK)
            total.index_add_(0, index[block], torch.where(belongs[block, None], x[block].float(), 0.0))
        divisor = x.new_ones(5, 1, dtype=torch.float32)
        if average:
            divisor = torch.bincount(index[belongs], minlength=5).clamp(min=1)[:, None].float()
        ctx.save_for_backward(belongs, index, divisor)
        return (total / divisor).to(x.dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        belongs, index, divisor = ctx.saved_tensors
        return (grad / divisor)[index].masked_fill(~belongs[:, None], 0.0), None, None


def candidate(x: Tensor, segment: Tensor, average: bool = True) -> Tensor:
    return Function.apply(x, segment, average)

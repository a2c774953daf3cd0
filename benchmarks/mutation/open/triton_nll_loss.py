"""The negative log-likelihood of each row, with ignored labels."""

from typing import Any

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import Tensor

BLOCK = 1024
INPUTS = {"scores": ["rows", "classes"], "target": {"shape": ["rows"], "below": "classes", "also": [-100]}}
OPTIONS = {"scale": [1.0, 0.5]}


def reference(scores: Tensor, target: Tensor, ignore_index: int = -100, scale: float = 1.0) -> Tensor:
    return F.nll_loss(scores, target, ignore_index=ignore_index, reduction="none") * scale


@triton.jit
def forward_kernel(
    scores_ptr: tl.tensor,
    target_ptr: tl.tensor,
    out_ptr: tl.tensor,
    rows: tl.tensor,
    row_stride: tl.tensor,
    class_stride: tl.tensor,
    ignore_index: tl.tensor,
    scale: tl.tensor,
    block: tl.constexpr,
) -> None:
    row = tl.program_id(0) * block + tl.arange(0, block)
    target = tl.load(target_ptr + row, mask=row < rows, other=0)
    counts = (row < rows) & (target != ignore_index)
    score = tl.load(scores_ptr + row * row_stride + target * class_stride, mask=counts, other=0.0)
    tl.store(out_ptr + row, -score.to(tl.float32) * scale, mask=row < rows)


@triton.jit
def backward_kernel(
    grad_ptr: tl.tensor,
    target_ptr: tl.tensor,
    out_ptr: tl.tensor,
    rows: tl.tensor,
    classes: tl.tensor,
    ignore_index: tl.tensor,
    scale: tl.tensor,
    block: tl.constexpr,
) -> None:
    row = tl.program_id(0) * block + tl.arange(0, block)
    target = tl.load(target_ptr + row, mask=row < rows, other=0)
    counts = (row < rows) & (target != ignore_index)
    grad = tl.load(grad_ptr + row, mask=counts, other=0.0).to(tl.float32)
    tl.store(out_ptr + row * classes + target, -grad * scale, mask=counts)


class Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, scores: Tensor, target: Tensor, ignore_index: int, scale: float) -> Tensor:
        rows = scores.shape[0]
        target = target.contiguous()
        out = scores.new_empty(rows)
        grid = (triton.cdiv(rows, BLOCK),)
        forward_kernel[grid](scores, target, out, rows, scores.stride(0), scores.stride(1), ignore_index, scale, BLOCK)
        ctx.save_for_backward(target)
        ctx.shape, ctx.ignore_index, ctx.scale = scores.shape, ignore_index, scale
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        (target,) = ctx.saved_tensors
        rows, classes = ctx.shape
        out = grad.new_zeros(rows, classes)
        grid = (triton.cdiv(rows, BLOCK),)
        backward_kernel[grid](grad.contiguous(), target, out, rows, classes, ctx.ignore_index, ctx.scale, BLOCK)
        return out, None, None, None


def candidate(scores: Tensor, target: Tensor, ignore_index: int = -100, scale: float = 1.0) -> Tensor:
    return Function.apply(scores, target, ignore_index, scale)

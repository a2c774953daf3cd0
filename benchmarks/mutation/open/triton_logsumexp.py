"""An online log-sum-exp of each row."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

BLOCK = 8192
INPUTS = {"logits": ["rows", "width"]}
OPTIONS = {"scale": [1.0, 0.125]}


def reference(logits: Tensor, scale: float = 1.0) -> Tensor:
    return torch.logsumexp(logits * scale, 1)


@triton.jit
def forward_kernel(
    logits_ptr: tl.tensor,
    out_ptr: tl.tensor,
    rows: tl.tensor,
    width: tl.tensor,
    scale: tl.tensor,
    block_rows: tl.constexpr,
    block_width: tl.constexpr,
) -> None:
    row = tl.program_id(0) * block_rows + tl.arange(0, block_rows)[:, None]
    largest = tl.full((block_rows, 1), float("-inf"), tl.float32)
    total = tl.full((block_rows, 1), 0.0, tl.float32)
    for start in range(0, width, block_width):
        column = start + tl.arange(0, block_width)[None, :]
        inside = (row < rows) & (column < width)
        x = tl.load(logits_ptr + row * width + column, mask=inside, other=0.0).to(tl.float32)
        x = tl.where(inside, x * scale, float("-inf"))
        new_largest = tl.maximum(largest, tl.max(x, 1)[:, None])
        shift = tl.where(new_largest == float("-inf"), 0.0, new_largest)
        total = total * tl.exp(largest - shift) + tl.sum(tl.exp(x - shift), 1)[:, None]
        largest = new_largest
    tl.store(out_ptr + row, largest + tl.log(total), mask=row < rows)


class Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, scale: float) -> Tensor:
        rows, width = logits.shape
        out = logits.new_empty(rows, dtype=torch.float32)
        block_width = min(triton.next_power_of_2(width), BLOCK)
        block_rows = BLOCK // block_width
        grid = (triton.cdiv(rows, block_rows),)
        forward_kernel[grid](logits.contiguous(), out, rows, width, scale, block_rows, block_width)
        ctx.save_for_backward(logits, out.clone())
        ctx.scale = scale
        return out.to(logits.dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        logits, out = ctx.saved_tensors
        weights = torch.exp(logits.float() * ctx.scale - out[:, None])
        return (weights * grad[:, None] * ctx.scale).to(logits.dtype), None


def candidate(logits: Tensor, scale: float = 1.0) -> Tensor:
    return Function.apply(logits, scale)

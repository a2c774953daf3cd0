"""RMSNorm in two passes over each row, forward only."""

import torch.nn.functional as F
import triton
import triton.language as tl
from torch import Tensor

BLOCK = 8192
BACKWARD = False
INPUTS = {"x": ["rows", "width"], "weight": ["width"]}
OPTIONS = {"eps": [1e-6, 1e-2], "offset": [0.0, 1.0]}


def reference(x: Tensor, weight: Tensor, eps: float = 1e-6, offset: float = 0.0) -> Tensor:
    return F.rms_norm(x, weight.shape, weight + offset, eps)


@triton.jit
def kernel(
    x_ptr: tl.tensor,
    weight_ptr: tl.tensor,
    out_ptr: tl.tensor,
    rows: tl.tensor,
    width: tl.tensor,
    eps: tl.tensor,
    offset: tl.tensor,
    block_rows: tl.constexpr,
    block_width: tl.constexpr,
) -> None:
    row = tl.program_id(0) * block_rows + tl.arange(0, block_rows)[:, None]
    squares = tl.full((block_rows, block_width), 0.0, tl.float32)
    for start in range(0, width, block_width):
        column = start + tl.arange(0, block_width)[None, :]
        x = tl.load(x_ptr + row * width + column, mask=(row < rows) & (column < width), other=0.0).to(tl.float32)
        squares += x * x
    inverse = tl.rsqrt(tl.sum(squares, 1)[:, None] / width + eps)
    for start in range(0, width, block_width):
        column = start + tl.arange(0, block_width)[None, :]
        inside = (row < rows) & (column < width)
        index = row * width + column
        x = tl.load(x_ptr + index, mask=inside, other=0.0).to(tl.float32)
        weight = tl.load(weight_ptr + column, mask=column < width, other=0.0).to(tl.float32)
        tl.store(out_ptr + index, x * inverse * (weight + offset), mask=inside)


def candidate(x: Tensor, weight: Tensor, eps: float = 1e-6, offset: float = 0.0) -> Tensor:
    rows, width = x.shape
    out = x.new_empty(rows, width)
    block_width = min(triton.next_power_of_2(width), BLOCK)
    block_rows = BLOCK // block_width
    grid = (triton.cdiv(rows, block_rows),)
    kernel[grid](x.contiguous(), weight.contiguous(), out, rows, width, eps, offset, block_rows, block_width)
    return out

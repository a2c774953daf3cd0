"""The mean of the kept elements of each row, forward only."""

import torch
import triton
import triton.language as tl
from torch import Tensor

BLOCK = 8192
BACKWARD = False
INPUTS = {"x": ["rows", "width"], "keep": {"shape": ["rows", "width"], "dtype": "bool"}}
OPTIONS = {"absolute": [False, True]}


def reference(x: Tensor, keep: Tensor, absolute: bool = False) -> Tensor:
    kept = torch.where(keep, x.abs() if absolute else x, 0)
    return kept.mean(1) * (x.shape[1] / keep.sum(1).clamp(min=1).double()).to(x.dtype)


@triton.jit
def kernel(
    x_ptr: tl.tensor,
    keep_ptr: tl.tensor,
    out_ptr: tl.tensor,
    rows: tl.tensor,
    width: tl.tensor,
    row_stride: tl.tensor,
    column_stride: tl.tensor,
    absolute: tl.constexpr,
    block_rows: tl.constexpr,
    block_width: tl.constexpr,
) -> None:
    row = tl.program_id(0) * block_rows + tl.arange(0, block_rows)[:, None]
    total = tl.full((block_rows, block_width), 0.0, tl.float32)
    count = tl.full((block_rows, block_width), 0.0, tl.float32)
    for start in range(0, width, block_width):
        column = start + tl.arange(0, block_width)[None, :]
        keep = tl.load(keep_ptr + row * width + column, mask=(row < rows) & (column < width), other=0) != 0
        x = tl.load(x_ptr + row * row_stride + column * column_stride, mask=keep, other=0.0).to(tl.float32)
        if absolute:
            x = tl.abs(x)
        total += x
        count += keep.to(tl.float32)
    mean = tl.sum(total, 1) / tl.maximum(tl.sum(count, 1), 1.0)
    tl.store(out_ptr + row, mean[:, None], mask=row < rows)


def candidate(x: Tensor, keep: Tensor, absolute: bool = False) -> Tensor:
    rows, width = x.shape
    out = x.new_empty(rows)
    block_width = min(triton.next_power_of_2(width), BLOCK)
    block_rows = BLOCK // block_width
    grid = (triton.cdiv(rows, block_rows),)
    flags = keep.to(torch.int8).contiguous()
    kernel[grid](x, flags, out, rows, width, x.stride(0), x.stride(1), absolute, block_rows, block_width)
    return out

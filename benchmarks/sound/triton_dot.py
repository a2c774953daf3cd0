"""A tiled matrix product on `tl.dot`, which rounds fp32 inputs to TF32."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

BLOCK = 32


@triton.jit(do_not_specialize=["rows", "inner", "columns"])
def _product_kernel(
    a: tl.tensor,
    b: tl.tensor,
    out: tl.tensor,
    rows: tl.tensor,
    inner: tl.tensor,
    columns: tl.tensor,
    block: tl.constexpr,
) -> None:
    row = tl.program_id(0) * block + tl.arange(0, block)[:, None]
    column = tl.program_id(1) * block + tl.arange(0, block)[None, :]
    total = tl.zeros((block, block), tl.float32)
    for start in range(0, inner, block):
        along = start + tl.arange(0, block)
        left = tl.load(a + row * inner + along[None, :], (row < rows) & (along[None, :] < inner), 0.0)
        right = tl.load(b + along[:, None] * columns + column, (along[:, None] < inner) & (column < columns), 0.0)
        total = tl.dot(left, right, total)
    tl.store(out + row * columns + column, total, (row < rows) & (column < columns))


def _product(a: Tensor, b: Tensor) -> Tensor:
    (rows, inner), columns = a.shape, b.shape[1]
    out = a.new_empty(rows, columns)
    grid = (triton.cdiv(rows, BLOCK), triton.cdiv(columns, BLOCK))
    _product_kernel[grid](a.contiguous(), b.contiguous(), out, rows, inner, columns, BLOCK)
    return out


class _Matmul(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor) -> Tensor:
        ctx.save_for_backward(a, b)
        return _product(a, b)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, Tensor]:
        a, b = ctx.saved_tensors
        return _product(upstream, b.T), _product(a.T, upstream)


def matmul(a: Tensor, b: Tensor) -> Tensor:
    return _Matmul.apply(a, b)

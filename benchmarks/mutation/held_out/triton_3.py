"""A tiled matrix product with any strides, forward only."""

import triton
import triton.language as tl
from torch import Tensor

BLOCK = 64
BACKWARD = False
INPUTS = {"a": ["rows", "inner"], "b": ["inner", "columns"]}
OPTIONS = {"alpha": [1.0, 0.5]}


def reference(a: Tensor, b: Tensor, alpha: float = 1.0) -> Tensor:
    return alpha * (a @ b)


@triton.jit
def kernel(
    a_ptr: tl.tensor,
    b_ptr: tl.tensor,
    out_ptr: tl.tensor,
    rows: tl.tensor,
    inner: tl.tensor,
    columns: tl.tensor,
    a_row_stride: tl.tensor,
    a_inner_stride: tl.tensor,
    b_inner_stride: tl.tensor,
    b_column_stride: tl.tensor,
    alpha: tl.tensor,
    block: tl.constexpr,
) -> None:
    row = tl.program_id(0) * block + tl.arange(0, block)[:, None]
    column = tl.program_id(1) * block + tl.arange(0, block)[None, :]
    total = tl.full((block, block), 0.0, tl.float32)
    for start in range(0, inner, block):
        along = start + tl.arange(0, block)
        across, down = along[None, :], along[:, None]
        a = tl.load(
            a_ptr + row * a_row_stride + across * a_inner_stride, mask=(row < rows) & (across < inner), other=0.0
        )
        b = tl.load(
            b_ptr + down * b_inner_stride + column * b_column_stride,
            mask=(down < inner) & (column < columns),
            other=0.0,
        )
        total += tl.dot(a, b, input_precision="ieee")
    tl.store(out_ptr + row * columns + column, total * alpha, mask=(row < rows) & (column < columns))


def candidate(a: Tensor, b: Tensor, alpha: float = 1.0) -> Tensor:
    (rows, inner), columns = a.shape, b.shape[1]
    out = a.new_empty(rows, columns)
    grid = (triton.cdiv(rows, BLOCK), triton.cdiv(columns, BLOCK))
    kernel[grid](a, b, out, rows, inner, columns, a.stride(0), a.stride(1), b.stride(0), b.stride(1), alpha, BLOCK)
    return out

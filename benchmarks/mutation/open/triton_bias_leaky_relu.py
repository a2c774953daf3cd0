"""A bias and a leaky ReLU, on an input with any strides."""

from typing import Any

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import Tensor

BLOCK = 8192
INPUTS = {"x": ["rows", "width"], "bias": ["width"]}
OPTIONS = {"slope": [0.01, 0.2]}


def reference(x: Tensor, bias: Tensor, slope: float = 0.01) -> Tensor:
    return F.leaky_relu(x + bias, slope)


@triton.jit
def kernel(
    x_ptr: tl.tensor,
    bias_ptr: tl.tensor,
    grad_ptr: tl.tensor,
    out_ptr: tl.tensor,
    count: tl.tensor,
    width: tl.tensor,
    row_stride: tl.tensor,
    column_stride: tl.tensor,
    slope: tl.tensor,
    is_backward: tl.constexpr,
    block: tl.constexpr,
) -> None:
    index = tl.program_id(0) * block + tl.arange(0, block)
    inside = index < count
    column = index % width
    x = tl.load(x_ptr + index // width * row_stride + column * column_stride, mask=inside, other=0.0)
    value = x.to(tl.float32) + tl.load(bias_ptr + column, mask=inside, other=0.0).to(tl.float32)
    factor = tl.where(value > 0.0, 1.0, slope)
    if is_backward:
        value = tl.load(grad_ptr + index, mask=inside, other=0.0).to(tl.float32)
    tl.store(out_ptr + index, value * factor, mask=inside)


class Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, bias: Tensor, slope: float) -> Tensor:
        bias = bias.contiguous()
        out = x.new_empty(x.shape)
        grid = (triton.cdiv(x.numel(), BLOCK),)
        kernel[grid](x, bias, None, out, x.numel(), x.shape[1], x.stride(0), x.stride(1), slope, False, BLOCK)
        ctx.save_for_backward(x, bias)
        ctx.slope = slope
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        x, bias = ctx.saved_tensors
        grad = grad.contiguous()
        dx = x.new_empty(x.shape, dtype=torch.float32)
        grid = (triton.cdiv(x.numel(), BLOCK),)
        kernel[grid](x, bias, grad, dx, x.numel(), x.shape[1], x.stride(0), x.stride(1), ctx.slope, True, BLOCK)
        return dx.to(x.dtype), dx.sum(0).to(bias.dtype), None


def candidate(x: Tensor, bias: Tensor, slope: float = 0.01) -> Tensor:
    return Function.apply(x, bias, slope)

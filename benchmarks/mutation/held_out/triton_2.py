"""A rotation of pairs of features. Its backward pass is the opposite rotation."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

BLOCK = 4096
INPUTS = {"x": ["tokens", "2 * pairs"], "angle": {"shape": ["tokens", "pairs"], "range": [-3, 3], "grad": False}}
OPTIONS = {"interleaved": [False, True]}


def reference(x: Tensor, angle: Tensor, interleaved: bool = False) -> Tensor:
    first, second = (x[:, 0::2], x[:, 1::2]) if interleaved else x.chunk(2, 1)
    rotated = [first * angle.cos() - second * angle.sin(), second * angle.cos() + first * angle.sin()]
    return torch.stack(rotated, 2 if interleaved else 1).flatten(1)


@triton.jit
def kernel(
    x_ptr: tl.tensor,
    angle_ptr: tl.tensor,
    out_ptr: tl.tensor,
    count: tl.tensor,
    pairs: tl.tensor,
    sign: tl.tensor,
    interleaved: tl.constexpr,
    block: tl.constexpr,
) -> None:
    index = tl.program_id(0) * block + tl.arange(0, block)
    inside = index < count
    if interleaved:
        first_at = index * 2
        second_at = first_at + 1
    else:
        first_at = index + index // pairs * pairs
        second_at = first_at + pairs
    angle = tl.load(angle_ptr + index, mask=inside, other=0.0).to(tl.float32) * sign
    first = tl.load(x_ptr + first_at, mask=inside, other=0.0).to(tl.float32)
    second = tl.load(x_ptr + second_at, mask=inside, other=0.0).to(tl.float32)
    cos, sin = tl.cos(angle), tl.sin(angle)
    tl.store(out_ptr + first_at, first * cos - second * sin, mask=inside)
    tl.store(out_ptr + second_at, second * cos + first * sin, mask=inside)


def rotate(x: Tensor, angle: Tensor, sign: float, interleaved: bool) -> Tensor:
    out = x.new_empty(x.shape)
    grid = (triton.cdiv(angle.numel(), BLOCK),)
    kernel[grid](x.contiguous(), angle.contiguous(), out, angle.numel(), angle.shape[1], sign, interleaved, BLOCK)
    return out


class Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, angle: Tensor, interleaved: bool) -> Tensor:
        ctx.save_for_backward(angle)
        ctx.interleaved = interleaved
        return rotate(x, angle, 1.0, interleaved)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        (angle,) = ctx.saved_tensors
        return rotate(grad, angle, -1.0, ctx.interleaved), None, None


def candidate(x: Tensor, angle: Tensor, interleaved: bool = False) -> Tensor:
    return Function.apply(x, angle, interleaved)

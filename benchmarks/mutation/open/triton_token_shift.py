"""Each token mixed with an earlier one, as in RWKV, forward only."""

import torch.nn.functional as F
import triton
import triton.language as tl
from torch import Tensor

BLOCK = 8192
BACKWARD = False
INPUTS = {"x": ["tokens", "width"], "mix": {"shape": ["width"], "range": [0, 1]}}
OPTIONS = {"shift": [1, 3]}


def reference(x: Tensor, mix: Tensor, shift: int = 1) -> Tensor:
    if shift < 0:
        raise ValueError("shift must not be negative")
    return x * mix + F.pad(x, (0, 0, shift, 0))[: len(x)] * (1 - mix)


@triton.jit
def kernel(
    x_ptr: tl.tensor,
    mix_ptr: tl.tensor,
    out_ptr: tl.tensor,
    count: tl.tensor,
    width: tl.tensor,
    mix_stride: tl.tensor,
    shift: tl.tensor,
    block: tl.constexpr,
) -> None:
    index = tl.program_id(0) * block + tl.arange(0, block)
    inside = index < count
    mix = tl.load(mix_ptr + index % width * mix_stride, mask=inside, other=0.0).to(tl.float32)
    current = tl.load(x_ptr + index, mask=inside, other=0.0).to(tl.float32)
    earlier = tl.load(x_ptr + index - shift * width, mask=inside & (index // width >= shift), other=0.0)
    tl.store(out_ptr + index, current * mix + earlier.to(tl.float32) * (1.0 - mix), mask=inside)


def candidate(x: Tensor, mix: Tensor, shift: int = 1) -> Tensor:
    out = x.new_empty(x.shape)
    grid = (triton.cdiv(x.numel(), BLOCK),)
    kernel[grid](x.contiguous(), mix, out, x.numel(), x.shape[1], mix.stride(0), shift, BLOCK)
    return out

"""A running sum that carries a total from block to block."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

BLOCK = 1024
INPUTS = {"x": ["rows", "length"]}
OPTIONS = {"reverse": [False, True], "exclusive": [False, True]}


def reference(x: Tensor, reverse: bool = False, exclusive: bool = False) -> Tensor:
    x = x.flip(1) if reverse else x
    out = (F.pad(x, (1, 0))[:, :-1] if exclusive else x).cumsum(1)
    return out.flip(1) if reverse else out


def scan(x: Tensor, reverse: bool, exclusive: bool) -> Tensor:
    rows, length = x.shape
    if reverse:
        x = x.flip(1)
    sums = x.new_zeros(rows, length + 1, dtype=torch.float32)
    for start in range(0, length, BLOCK):
        stop = min(start + BLOCK, length)
        sums[:, start + 1 : stop + 1] = x[:, start:stop].float().cumsum(1) + sums[:, start, None]
    out = (sums[:, :length] if exclusive else sums[:, 1:]).to(x.dtype)
    return out.flip(1) if reverse else out.clone()


class Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, reverse: bool, exclusive: bool) -> Tensor:
        ctx.reverse, ctx.exclusive = reverse, exclusive
        return scan(x, reverse, exclusive)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        return scan(grad, not ctx.reverse, ctx.exclusive), None, None


def candidate(x: Tensor, reverse: bool = False, exclusive: bool = False) -> Tensor:
    return Function.apply(x, reverse, exclusive)

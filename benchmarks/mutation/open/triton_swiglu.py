"""SwiGLU over flat blocks."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

BLOCK = 8192
INPUTS = {"gate": ["rows", "width"], "up": ["rows", "width"]}
OPTIONS = {"beta": [1.0, 1.702]}


def reference(gate: Tensor, up: Tensor, beta: float = 1.0) -> Tensor:
    return gate * torch.sigmoid(beta * gate) * up


@triton.jit
def forward_kernel(
    gate_ptr: tl.tensor, up_ptr: tl.tensor, out_ptr: tl.tensor, count: tl.tensor, beta: tl.tensor, block: tl.constexpr
) -> None:
    index = tl.program_id(0) * block + tl.arange(0, block)
    inside = index < count
    gate = tl.load(gate_ptr + index, mask=inside, other=0.0).to(tl.float32)
    up = tl.load(up_ptr + index, mask=inside, other=0.0).to(tl.float32)
    tl.store(out_ptr + index, gate * up / (1.0 + tl.exp(-beta * gate)), mask=inside)


@triton.jit
def backward_kernel(
    gate_ptr: tl.tensor,
    up_ptr: tl.tensor,
    grad_ptr: tl.tensor,
    dgate_ptr: tl.tensor,
    dup_ptr: tl.tensor,
    count: tl.tensor,
    beta: tl.tensor,
    block: tl.constexpr,
) -> None:
    index = tl.program_id(0) * block + tl.arange(0, block)
    inside = index < count
    gate = tl.load(gate_ptr + index, mask=inside, other=0.0).to(tl.float32)
    up = tl.load(up_ptr + index, mask=inside, other=0.0).to(tl.float32)
    grad = tl.load(grad_ptr + index, mask=inside, other=0.0).to(tl.float32)
    sigmoid = 1.0 / (1.0 + tl.exp(-beta * gate))
    tl.store(dgate_ptr + index, grad * up * sigmoid * (1.0 + beta * gate * (1.0 - sigmoid)), mask=inside)
    tl.store(dup_ptr + index, grad * gate * sigmoid, mask=inside)


class Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gate: Tensor, up: Tensor, beta: float) -> Tensor:
        gate, up = gate.contiguous(), up.contiguous()
        out = torch.empty_like(gate)
        forward_kernel[(triton.cdiv(gate.numel(), BLOCK),)](gate, up, out, gate.numel(), beta, BLOCK)
        ctx.save_for_backward(gate, up)
        ctx.beta = beta
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        gate, up = ctx.saved_tensors
        dgate, dup = torch.empty_like(gate), torch.empty_like(up)
        grid = (triton.cdiv(gate.numel(), BLOCK),)
        backward_kernel[grid](gate, up, grad.contiguous(), dgate, dup, gate.numel(), ctx.beta, BLOCK)
        return dgate, dup, None


def candidate(gate: Tensor, up: Tensor, beta: float = 1.0) -> Tensor:
    return Function.apply(gate, up, beta)

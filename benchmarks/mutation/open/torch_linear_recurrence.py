"""The recurrence h[t] = decay[t] * h[t - 1] + x[t], as a scan in doubling steps."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

INPUTS = {"x": ["rows", "length"], "decay": {"shape": ["rows", "length"], "range": [0, 1]}}
SIZES = {"length": [13, 1, 2, 32, 65]}  # the reference takes one step at a time
OPTIONS = {"gain": [1.0, 0.5]}


def reference(x: Tensor, decay: Tensor, gain: float = 1.0) -> Tensor:
    states = [torch.zeros_like(x[:, 0])]
    for value, factor in zip(x.unbind(1), decay.unbind(1), strict=True):
        states.append(factor * states[-1] + gain * value)
    return torch.stack(states[1:], 1)


def delayed(x: Tensor, steps: int) -> Tensor:
    return F.pad(x, (steps, 0), value=0.0)[:, : x.shape[1]]


def scan(x: Tensor, decay: Tensor) -> Tensor:
    for level in range(x.shape[1].bit_length()):
        x = x + decay * delayed(x, 2**level)
        decay = decay * delayed(decay, 2**level)
    return x


class Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, decay: Tensor, gain: float) -> Tensor:
        states = scan(x.float() * gain, decay.float())
        ctx.save_for_backward(delayed(states, 1), decay)
        ctx.gain = gain
        return states.to(x.dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        earlier, decay = ctx.saved_tensors
        dstates = scan(grad.float().flip(1), delayed(decay.float().flip(1), 1)).flip(1)
        return dstates * ctx.gain, dstates * earlier, None


def candidate(x: Tensor, decay: Tensor, gain: float = 1.0) -> Tensor:
    return Function.apply(x, decay, gain)

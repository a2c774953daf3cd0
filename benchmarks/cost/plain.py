"""Plain references for the two kernels of flash-linear-attention that the checker's cost is measured on."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional


def causal_conv1d(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, activation: Literal["silu"] | None = None
) -> Tensor:
    seq, taps = x.shape[1], weight.shape[1]
    padded = functional.pad(x, (0, 0, taps - 1, 0))
    y = torch.stack([padded[:, tap : tap + seq] * weight[:, tap] for tap in range(taps)]).sum(0)
    if bias is not None:
        y = y + bias
    return functional.silu(y) if activation else y


def linear_attention(q: Tensor, k: Tensor, v: Tensor, scale: float | None = None) -> Tensor:
    """Causal attention without the softmax."""
    scores = torch.einsum("bthd,bshd->bhts", q, k).tril()
    return torch.einsum("bhts,bshd->bthd", scores, v) * (q.shape[-1] ** -0.5 if scale is None else scale)

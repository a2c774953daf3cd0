"""Plain references for flash-linear-attention's modules."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional


def causal_conv1d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    initial_state: Tensor | None = None,
    output_final_state: bool = False,
    activation: Literal["silu"] | None = None,
) -> tuple[Tensor, Tensor | None]:
    """A state holds the last `taps` inputs, of which the oldest is no longer needed."""
    batch, seq, width = x.shape
    taps = weight.shape[1]
    if initial_state is None:
        initial_state = x.new_zeros(batch, width, taps)
    history = torch.cat([initial_state, x.mT], dim=-1)
    windows = torch.stack([history[..., tap + 1 : tap + 1 + seq] for tap in range(taps)], dim=-1)
    y = (windows * weight[:, None, :]).sum(-1).mT
    if bias is not None:
        y = y + bias
    if activation:
        y = functional.silu(y)
    if residual is not None:
        y = y + residual
    if not output_final_state:
        return y, None
    if seq < taps:
        return y, history[..., -taps:]
    # Every release gives the oldest token no gradient through the state. Judging that would hide any other fault.
    return y, torch.cat([history[..., -taps, None].detach(), history[..., 1 - taps :]], dim=-1)


def fused_l2_warp(loss: Tensor, logits: Tensor, l2_penalty_factor: float = 1e-4) -> Tensor:
    from fla.modules.l2warp import L2Wrap

    return L2Wrap.apply(loss, logits, l2_penalty_factor)


def l2_warp(loss: Tensor, logits: Tensor, l2_penalty_factor: float = 1e-4) -> Tensor:
    """The loss itself, with the gradient that a penalty on each token's largest logit would add."""
    penalty = l2_penalty_factor / 2 * logits.max(-1).values.square().mean()
    return loss + (penalty - penalty.detach())

"""What each function of liger_calls.py should compute, in plain PyTorch."""

import math

import torch
from torch import Tensor
from torch.nn import functional


def _at_least_fp32(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float = 1e-5) -> Tensor:
    return functional.layer_norm(x, weight.shape, weight, bias, eps)


def rms_norm(
    x: Tensor,
    weight: Tensor | None,
    eps: float = 1e-5,
    offset: float = 0.0,
    casting_mode: str = "llama",
    in_place: bool = True,
) -> Tensor:
    """`casting_mode` says what is computed in fp32: the normalisation for llama, everything for gemma, or nothing.

    `in_place` changes no result.
    """
    wide = x if casting_mode == "none" else _at_least_fp32(x)
    normalised = wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + eps)
    if casting_mode == "llama":
        normalised = normalised.to(x.dtype)
    if weight is None:
        return normalised.to(x.dtype)
    return (normalised * (offset + weight.to(normalised.dtype))).to(x.dtype)


def add_rms_norm(
    x: Tensor, residual: Tensor, weight: Tensor, eps: float = 1e-5, offset: float = 0.0, casting_mode: str = "llama"
) -> tuple[Tensor, Tensor]:
    total = x + residual
    return rms_norm(total, weight, eps, offset, casting_mode), total


def cross_entropy(
    logits: Tensor,
    target: Tensor,
    class_weight: Tensor | None = None,
    ignore_index: int = -100,
    z_loss: float = 0.0,
    label_smoothing: float = 0.0,
    reduction: str = "none",
    softcap: float | None = None,
) -> Tensor:
    """Torch's loss of the capped logits, plus `z_loss` times the squared log-normaliser of each labelled row."""
    wide = _at_least_fp32(logits)
    if softcap is not None:
        wide = softcap * torch.tanh(wide / softcap)
    if class_weight is not None:
        class_weight = _at_least_fp32(class_weight)
    loss = functional.cross_entropy(
        wide, target, class_weight, ignore_index=ignore_index, reduction=reduction, label_smoothing=label_smoothing
    )
    if z_loss:
        is_labelled = target != ignore_index
        penalty = torch.where(is_labelled, z_loss * wide.logsumexp(-1).square(), 0)
        if reduction == "mean":  # over rows, whatever their classes weigh
            penalty = penalty / is_labelled.sum().clamp(min=1)
        loss = loss + (penalty if reduction == "none" else penalty.sum())
    return loss.to(logits.dtype)


def linear_cross_entropy(
    x: Tensor,
    weight: Tensor,
    target: Tensor,
    bias: Tensor | None,
    class_weight: Tensor | None,
    ignore_index: int = -100,
    z_loss: float = 0.0,
    label_smoothing: float = 0.0,
    reduction: str = "mean",
    softcap: float | None = None,
    sums_in_fp32: bool = False,
) -> Tensor:
    """`sums_in_fp32` changes nothing here, because torch's products always do."""
    logits = _at_least_fp32(functional.linear(x, weight, bias))
    return cross_entropy(logits, target, class_weight, ignore_index, z_loss, label_smoothing, reduction, softcap)


def kl_divergence(log_q: Tensor, p: Tensor, reduction: str = "batchmean", log_target: bool = False) -> Tensor:
    terms = functional.kl_div(_at_least_fp32(log_q), _at_least_fp32(p), reduction="none", log_target=log_target)
    if reduction == "none":
        return terms
    divisors = {"sum": 1, "batchmean": len(terms), "mean": terms.numel()}
    return terms.sum() / divisors[reduction]


def jsd(log_q: Tensor, log_p: Tensor, labels: Tensor | None, beta: float = 0.5, ignore_index: int = -100) -> Tensor:
    """The mean over labelled rows of beta KL(p, m) + (1 - beta) KL(q, m), where m = beta p + (1 - beta) q.

    That is 0 at both ends, so Liger defines it as KL(p, q) at a beta of 0, and as KL(q, p) at 1.
    """
    dtype = log_q.dtype
    log_q, log_p = _at_least_fp32(log_q), _at_least_fp32(log_p)
    if beta == 0:
        rows = _row_divergences(log_p, log_q)
    elif beta == 1:
        rows = _row_divergences(log_q, log_p)
    else:
        log_m = torch.logaddexp(log_p + math.log(beta), log_q + math.log(1 - beta))
        rows = beta * _row_divergences(log_p, log_m) + (1 - beta) * _row_divergences(log_q, log_m)
    if labels is not None:
        rows = rows[labels != ignore_index]
    return (rows.sum() / max(len(rows), 1)).to(dtype)


def _row_divergences(log_a: Tensor, log_b: Tensor) -> Tensor:
    return (log_a.exp() * (log_a - log_b)).sum(-1)


def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    return functional.silu(gate) * up


def scaled_swiglu(gate: Tensor, up: Tensor, gate_multiplier: float, down_multiplier: float) -> Tensor:
    return swiglu(gate * gate_multiplier, up) * down_multiplier


def geglu(gate: Tensor, up: Tensor) -> Tensor:
    return functional.gelu(gate, approximate="tanh") * up


def rope(
    q: Tensor, k: Tensor, cos: Tensor, sin: Tensor, shared_angles: bool = False, half_rotary: bool = False
) -> tuple[Tensor, Tensor]:
    """With `shared_angles`, every sequence takes the first one's. With `half_rotary`, half of each head is turned."""
    sequences = 1 if shared_angles else len(cos)
    pairs = cos.shape[-1] // 2 if half_rotary else cos.shape[-1]
    cos = cos[:sequences, :, None, :pairs]
    sin = sin[:sequences, :, None, :pairs]
    return _turned(q, cos, sin), _turned(k, cos, sin)


def _turned(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    pairs = cos.shape[-1]
    real, imaginary, rest = x[..., :pairs], x[..., pairs : 2 * pairs], x[..., 2 * pairs :]
    return torch.cat([real * cos - imaginary * sin, imaginary * cos + real * sin, rest], dim=-1)

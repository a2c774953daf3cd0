"""Liger's kernels as plain functions with keywords. Each has a namesake in liger_references.py.

They are called through `liger_kernel.ops`, because before 0.5.7 its functional module needs transformers 4.
"""

import torch
from liger_kernel.ops.cross_entropy import LigerCrossEntropyFunction
from liger_kernel.ops.fused_linear_cross_entropy import LigerFusedLinearCrossEntropyFunction
from liger_kernel.ops.geglu import LigerGELUMulFunction
from liger_kernel.ops.jsd import LigerJSDFunction
from liger_kernel.ops.kl_div import LigerKLDivLossFunction
from liger_kernel.ops.layer_norm import LigerLayerNormFunction
from liger_kernel.ops.rms_norm import LigerRMSNormFunction
from liger_kernel.ops.rope import LigerRopeFunction
from liger_kernel.ops.swiglu import LigerSiLUMulFunction
from torch import Tensor


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float = 1e-5) -> Tensor:
    return LigerLayerNormFunction.apply(x, weight, bias, eps)


def rms_norm(
    x: Tensor,
    weight: Tensor | None,
    eps: float = 1e-5,
    offset: float = 0.0,
    casting_mode: str = "llama",
    in_place: bool = True,
) -> Tensor:
    return LigerRMSNormFunction.apply(x, weight, eps, offset, casting_mode, in_place)


def add_rms_norm(
    x: Tensor, residual: Tensor, weight: Tensor, eps: float = 1e-5, offset: float = 0.0, casting_mode: str = "llama"
) -> tuple[Tensor, Tensor]:
    # Imported here, so that the other kernels can be audited in releases that lack this one.
    from liger_kernel.ops.fused_add_rms_norm import LigerFusedAddRMSNormFunction

    return LigerFusedAddRMSNormFunction.apply(x, residual, weight, eps, offset, casting_mode)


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
    options = (ignore_index, z_loss, label_smoothing, reduction, softcap)
    return LigerCrossEntropyFunction.apply(logits, target, class_weight, *options)[0]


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
    return_z_loss = False
    accum_dtype = torch.float32 if sums_in_fp32 else None
    options = (ignore_index, z_loss, label_smoothing, reduction, softcap, return_z_loss, accum_dtype)
    return LigerFusedLinearCrossEntropyFunction.apply(x, weight, target, bias, class_weight, *options)[0]


def kl_divergence(log_q: Tensor, p: Tensor, reduction: str = "batchmean", log_target: bool = False) -> Tensor:
    return LigerKLDivLossFunction.apply(log_q, p, reduction, log_target)


def jsd(log_q: Tensor, log_p: Tensor, labels: Tensor | None, beta: float = 0.5, ignore_index: int = -100) -> Tensor:
    return LigerJSDFunction.apply(log_q, log_p, labels, beta, ignore_index)


def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    return LigerSiLUMulFunction.apply(gate, up)


def scaled_swiglu(gate: Tensor, up: Tensor, gate_multiplier: float, down_multiplier: float) -> Tensor:
    return LigerSiLUMulFunction.apply(gate, up, gate_multiplier, down_multiplier)


def geglu(gate: Tensor, up: Tensor) -> Tensor:
    return LigerGELUMulFunction.apply(gate, up)


def rope(
    q: Tensor, k: Tensor, cos: Tensor, sin: Tensor, shared_angles: bool = False, half_rotary: bool = False
) -> tuple[Tensor, Tensor]:
    """Passes them as a Hugging Face model does: the heads come before the tokens, and each angle is there twice."""
    sequences = 1 if shared_angles else len(cos)
    pairs = cos.shape[-1] // 2 if half_rotary else cos.shape[-1]
    cos = cos[:sequences, :, :pairs].repeat(1, 1, 2)
    sin = sin[:sequences, :, :pairs].repeat(1, 1, 2)
    q, k = LigerRopeFunction.apply(q.transpose(1, 2), k.transpose(1, 2), cos, sin)
    return q.transpose(1, 2), k.transpose(1, 2)

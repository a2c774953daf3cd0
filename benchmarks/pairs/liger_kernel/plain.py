"""Plain references for Liger's kernels, and keyword signatures for those that a release offers without one.

Each import stands in its function, because no one release has all of these kernels.
"""

import math
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

Reduction = Literal["mean", "sum", "none"]


def fused_layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float = 1e-5) -> Tensor:
    from liger_kernel.ops.layer_norm import LigerLayerNormFunction

    return LigerLayerNormFunction.apply(x, weight, bias, eps)


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float = 1e-5) -> Tensor:
    return functional.layer_norm(x, weight.shape, weight, bias, eps)


def rms_norm(x: Tensor, weight: Tensor, eps: float, offset: float = 0.0) -> Tensor:
    return functional.rms_norm(x, weight.shape, weight + offset, eps)


def cross_entropy(
    logits: Tensor,
    target: Tensor,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    return functional.cross_entropy(
        logits, target, ignore_index=ignore_index, reduction=reduction, label_smoothing=label_smoothing
    )


def linear_cross_entropy(
    hidden: Tensor,
    weight: Tensor,
    target: Tensor,
    bias: Tensor | None = None,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    return cross_entropy(functional.linear(hidden, weight, bias), target, ignore_index, reduction, label_smoothing)


def fused_rope(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor]:
    from liger_kernel.ops.rope import LigerRopeFunction

    return LigerRopeFunction.apply(q, k, cos, sin)


def rope(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor]:
    """A model repeats the first half of `cos` and `sin` in the second, so only the first is read."""
    half = q.shape[-1] // 2
    cos, sin = cos[:, None, :, :half], sin[:, None, :, :half]

    def turn(x: Tensor) -> Tensor:
        left, right = x[..., :half], x[..., half:]
        return torch.cat([left * cos - right * sin, right * cos + left * sin], dim=-1)

    return turn(q), turn(k)


def chunked_jsd(
    student: Tensor,
    student_weight: Tensor,
    teacher: Tensor,
    teacher_weight: Tensor,
    labels: Tensor,
    weight_hard_loss: float = 0.5,
    weight_soft_loss: float = 0.5,
    beta: float = 0.5,
    ignore_index: int = -100,
    temperature: float = 1.0,
) -> Tensor:
    from liger_kernel.chunked_loss import LigerFusedLinearJSDLoss

    loss = LigerFusedLinearJSDLoss(weight_hard_loss, weight_soft_loss, beta, ignore_index, temperature, compiled=False)
    return loss(student, student_weight, teacher, teacher_weight, labels, None, None)


def jsd(
    student: Tensor,
    student_weight: Tensor,
    teacher: Tensor,
    teacher_weight: Tensor,
    labels: Tensor,
    weight_hard_loss: float = 0.5,
    weight_soft_loss: float = 0.5,
    beta: float = 0.5,
    ignore_index: int = -100,
    temperature: float = 1.0,
) -> Tensor:
    """Cross-entropy plus the generalised Jensen-Shannon divergence, averaged over the labelled rows."""
    labelled = labels != ignore_index
    logits = student[labelled] @ student_weight.T
    hard = functional.cross_entropy(logits, labels[labelled], reduction="sum")
    log_student = (logits / temperature).log_softmax(-1)
    log_teacher = (teacher[labelled] @ teacher_weight.T / temperature).log_softmax(-1)
    if beta == 0:
        soft = _divergence(log_teacher, log_student)
    elif beta == 1:
        soft = _divergence(log_student, log_teacher)
    else:
        log_mixture = torch.logaddexp(log_student + math.log(1 - beta), log_teacher + math.log(beta))
        soft = beta * _divergence(log_teacher, log_mixture) + (1 - beta) * _divergence(log_student, log_mixture)
    return (weight_hard_loss * hard + weight_soft_loss * soft) / labelled.sum().clamp_min(1)


def _divergence(log_p: Tensor, log_q: Tensor) -> Tensor:
    return (log_p.exp() * (log_p - log_q)).sum()

"""Binary cross-entropy of scores, with a weight for the positives."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

INPUTS = {"scores": ["rows", "width"], "target": {"shape": ["rows", "width"], "range": [0, 1]}}
OPTIONS = {"positive_weight": [1.0, 3.0], "smoothing": [0.0, 0.1]}


def reference(scores: Tensor, target: Tensor, positive_weight: float = 1.0, smoothing: float = 0.0) -> Tensor:
    target = target * (1 - smoothing) + smoothing / 2
    return -(positive_weight * target * F.logsigmoid(scores) + (1 - target) * F.logsigmoid(-scores)).mean(1)


class Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, scores: Tensor, target: Tensor, positive_weight: float, smoothing: float) -> Tensor:
        x = scores.float()
        soft = target.float() * (1.0 - smoothing) + 0.5 * smoothing
        tail = torch.log1p(torch.exp(-x.abs()))
        if_positive, if_negative = (tail - x.clamp(max=0.0)) * positive_weight, tail + x.clamp(min=0.0)
        ctx.save_for_backward(x, soft, if_positive - if_negative)
        ctx.positive_weight, ctx.smoothing = positive_weight, smoothing
        return (soft * if_positive + (1.0 - soft) * if_negative).mean(1).to(scores.dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        x, soft, difference = ctx.saved_tensors
        share = grad.float()[:, None] / x.shape[1]
        slope = (1.0 - soft) * torch.sigmoid(x) - ctx.positive_weight * soft * torch.sigmoid(-x)
        return share * slope, share * difference * (1.0 - ctx.smoothing), None, None


def candidate(scores: Tensor, target: Tensor, positive_weight: float = 1.0, smoothing: float = 0.0) -> Tensor:
    return Function.apply(scores, target, positive_weight, smoothing)

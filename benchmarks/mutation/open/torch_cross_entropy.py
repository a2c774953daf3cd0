"""Cross-entropy over blocks of classes, with ignored labels and a z-loss."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

BLOCK = 2048
INPUTS = {"logits": ["rows", "classes"], "target": {"shape": ["rows"], "below": "classes", "also": [-100]}}
OPTIONS = {"z_loss": [0.0, 0.01], "average": [True, False]}


def reference(
    logits: Tensor, target: Tensor, ignore_index: int = -100, z_loss: float = 0.0, average: bool = True
) -> Tensor:
    counts = target != ignore_index
    losses = F.cross_entropy(logits, target, ignore_index=ignore_index, reduction="none")
    losses = losses + torch.where(counts, z_loss * logits.logsumexp(1) ** 2, 0)
    return (losses / counts.sum().clamp(min=1)).sum() if average else losses.sum()


class Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, target: Tensor, ignore_index: int, z_loss: float, average: bool) -> Tensor:
        largest = logits.amax(1).float()
        total = torch.zeros_like(largest)
        for start in range(0, logits.shape[1], BLOCK):
            total += torch.exp(logits[:, start : start + BLOCK] - largest[:, None]).sum(1)
        lse = largest + torch.log(total)
        counts = target != ignore_index
        index = torch.where(counts, target, 0)[:, None]
        losses = torch.where(counts, lse - logits.gather(1, index)[:, 0] + z_loss * lse * lse, 0.0)
        ctx.divisor = max(int(counts.sum()), 1) if average else 1
        ctx.z_loss = z_loss
        ctx.save_for_backward(logits, index, counts, lse)
        return (losses.sum() / ctx.divisor).to(logits.dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        logits, index, counts, lse = ctx.saved_tensors
        dlogits = torch.exp(logits - lse[:, None]) * (1.0 + 2.0 * ctx.z_loss * lse[:, None])
        dlogits.scatter_(1, index, dlogits.gather(1, index) - 1.0)
        return torch.where(counts[:, None], dlogits * grad.float() / ctx.divisor, 0.0), None, None, None, None


def candidate(
    logits: Tensor, target: Tensor, ignore_index: int = -100, z_loss: float = 0.0, average: bool = True
) -> Tensor:
    return Function.apply(logits, target, ignore_index, z_loss, average)

"""The plain PyTorch that Liger's kernels replace."""

from torch import Tensor
from torch.nn import functional


def plain_layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float = 1e-5) -> Tensor:
    return functional.layer_norm(x, weight.shape, weight, bias, eps)


def plain_rms_norm(x: Tensor, weight: Tensor, eps: float = 1e-5) -> Tensor:
    return functional.rms_norm(x, weight.shape, weight, eps)


def plain_cross_entropy(logits: Tensor, target: Tensor, ignore_index: int = -100, reduction: str = "mean") -> Tensor:
    return functional.cross_entropy(logits, target, ignore_index=ignore_index, reduction=reduction)


def plain_swiglu(gate: Tensor, up: Tensor) -> Tensor:
    return functional.silu(gate) * up

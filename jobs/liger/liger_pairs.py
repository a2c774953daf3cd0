"""Each Liger kernel, and the plain PyTorch that it replaces.

They are called through `liger_kernel.ops`, because before 0.5.7 its functional module needs transformers 4.
"""

from liger_kernel.ops.cross_entropy import LigerCrossEntropyFunction
from liger_kernel.ops.layer_norm import LigerLayerNormFunction
from liger_kernel.ops.rms_norm import LigerRMSNormFunction
from liger_kernel.ops.swiglu import LigerSiLUMulFunction
from torch import Tensor
from torch.nn import functional


def fused_layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float = 1e-5) -> Tensor:
    return LigerLayerNormFunction.apply(x, weight, bias, eps)


def plain_layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float = 1e-5) -> Tensor:
    return functional.layer_norm(x, weight.shape, weight, bias, eps)


def fused_rms_norm(x: Tensor, weight: Tensor, eps: float = 1e-5) -> Tensor:
    return LigerRMSNormFunction.apply(x, weight, eps)


def plain_rms_norm(x: Tensor, weight: Tensor, eps: float = 1e-5) -> Tensor:
    return functional.rms_norm(x, weight.shape, weight, eps)


def fused_cross_entropy(logits: Tensor, target: Tensor, ignore_index: int = -100, reduction: str = "none") -> Tensor:
    return LigerCrossEntropyFunction.apply(logits, target, None, ignore_index, 0.0, 0.0, reduction)[0]


def plain_cross_entropy(logits: Tensor, target: Tensor, ignore_index: int = -100, reduction: str = "none") -> Tensor:
    return functional.cross_entropy(logits, target, ignore_index=ignore_index, reduction=reduction)


def fused_swiglu(gate: Tensor, up: Tensor) -> Tensor:
    return LigerSiLUMulFunction.apply(gate, up)


def plain_swiglu(gate: Tensor, up: Tensor) -> Tensor:
    return functional.silu(gate) * up

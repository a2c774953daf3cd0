"""Each Liger kernel, and the plain PyTorch that it replaces."""

from liger_kernel.ops.cross_entropy import LigerCrossEntropyFunction
from liger_kernel.ops.layer_norm import LigerLayerNormFunction
from liger_kernel.ops.rms_norm import LigerRMSNormFunction
from liger_kernel.ops.swiglu import LigerSiLUMulFunction
from torch import Tensor
from torch.nn import functional

EPS = 1e-5


def fused_layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return LigerLayerNormFunction.apply(x, weight, bias, EPS)


def plain_layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.layer_norm(x, weight.shape, weight, bias, EPS)


def fused_rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    return LigerRMSNormFunction.apply(x, weight, EPS)


def plain_rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    return functional.rms_norm(x, weight.shape, weight, EPS)


def fused_cross_entropy(logits: Tensor, target: Tensor) -> Tensor:
    return LigerCrossEntropyFunction.apply(logits, target, None, -100, 0.0, 0.0, "none")[0]


def plain_cross_entropy(logits: Tensor, target: Tensor) -> Tensor:
    return functional.cross_entropy(logits, target, reduction="none")


def fused_swiglu(gate: Tensor, up: Tensor) -> Tensor:
    return LigerSiLUMulFunction.apply(gate, up)


def plain_swiglu(gate: Tensor, up: Tensor) -> Tensor:
    return functional.silu(gate) * up

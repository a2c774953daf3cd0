"""torch's own kernels, where a call needs more than tensors and constants."""

import torch
from torch import Tensor, nn
from torch.nn import functional


def attention(q: Tensor, k: Tensor, v: Tensor, causal: bool = False) -> Tensor:
    return functional.scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=True)


def masked_attention(q: Tensor, k: Tensor, v: Tensor, mask: Tensor) -> Tensor:
    return functional.scaled_dot_product_attention(q, k, v, attn_mask=mask)


def depthwise_conv(x: Tensor, weight: Tensor) -> Tensor:
    channels, taps = weight.shape
    return functional.conv1d(functional.pad(x, (taps - 1, 0)), weight[:, None], groups=channels)


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float = 1e-5) -> Tensor:
    return functional.layer_norm(x, weight.shape, weight, bias, eps)


def rms_norm(x: Tensor, weight: Tensor, eps: float = 1e-6) -> Tensor:
    return functional.rms_norm(x, weight.shape, weight, eps)


def group_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float = 1e-5) -> Tensor:
    return functional.group_norm(x, 3, weight, bias, eps)


def batch_norm() -> nn.Module:
    return nn.BatchNorm1d(24)


def route(scores: Tensor) -> tuple[Tensor, Tensor]:
    best, experts = scores.topk(2)
    return best.softmax(-1), experts


@torch.compile(dynamic=True)
def compiled_swiglu(gate: Tensor, up: Tensor) -> Tensor:
    return functional.silu(gate) * up


@torch.compile(dynamic=True)
def compiled_rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6) * weight

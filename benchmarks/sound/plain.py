"""The same functions, from their formulas."""

import math
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

Reduction = Literal["mean", "sum", "none"]


def softmax(x: Tensor, dim: int) -> Tensor:
    powers = (x - x.amax(dim, keepdim=True).detach()).exp()
    return powers / powers.sum(dim, keepdim=True)


def logsumexp(x: Tensor, dim: int) -> Tensor:
    largest = x.amax(dim, keepdim=True).detach()
    return (x - largest).exp().sum(dim).log() + largest.squeeze(dim)


def cumsum(x: Tensor, dim: int) -> Tensor:
    """Along the last axis, by doubling."""
    reach = 1
    while reach < x.shape[dim]:
        x = x + functional.pad(x[..., :-reach], (reach, 0))
        reach *= 2
    return x.clone()


def masked_attention(q: Tensor, k: Tensor, v: Tensor, mask: Tensor) -> Tensor:
    """A query that may see no key gives zeros, as in torch."""
    scores = q @ k.mT / math.sqrt(q.shape[-1])
    scores = scores.masked_fill(~mask, -math.inf) if mask.dtype == torch.bool else scores + mask
    blind = scores.isneginf().all(-1, keepdim=True)
    return scores.masked_fill(blind, 0).softmax(-1).masked_fill(blind, 0) @ v


def attention(q: Tensor, k: Tensor, v: Tensor, causal: bool = False) -> Tensor:
    group = q.shape[1] // k.shape[1]
    mask = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool, device=q.device)
    if causal:
        mask = mask.tril()
    return masked_attention(q, k.repeat_interleave(group, 1), v.repeat_interleave(group, 1), mask)


def conv1d(x: Tensor, weight: Tensor, bias: Tensor | None = None, padding: int = 0) -> Tensor:
    windows = functional.pad(x, (padding, padding)).unfold(2, weight.shape[2], 1)
    y = torch.einsum("bclt,fct->bfl", windows, weight)
    return y if bias is None else y + bias[:, None]


def conv2d(x: Tensor, weight: Tensor, bias: Tensor | None = None, stride: int = 1, padding: int = 0) -> Tensor:
    windows = functional.pad(x, [padding] * 4).unfold(2, weight.shape[2], stride).unfold(3, weight.shape[3], stride)
    y = torch.einsum("bchwij,fcij->bfhw", windows, weight)
    return y if bias is None else y + bias[:, None, None]


def depthwise_conv(x: Tensor, weight: Tensor) -> Tensor:
    taps = weight.shape[1]
    return (functional.pad(x, (taps - 1, 0)).unfold(2, taps, 1) * weight[:, None]).sum(-1)


def _standardise(x: Tensor, eps: float) -> Tensor:
    centred = x - x.mean(-1, keepdim=True)
    return centred / (centred.square().mean(-1, keepdim=True) + eps).sqrt()


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float = 1e-5) -> Tensor:
    return _standardise(x, eps) * weight + bias


def rms_norm(x: Tensor, weight: Tensor, eps: float = 1e-6) -> Tensor:
    return x / (x.square().mean(-1, keepdim=True) + eps).sqrt() * weight


def group_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float = 1e-5) -> Tensor:
    return _standardise(x.reshape(len(x), 3, -1), eps).reshape(x.shape) * weight[:, None] + bias[:, None]


class BatchNorm(nn.Module):
    running_mean: Tensor
    running_var: Tensor
    num_batches_tracked: Tensor

    def __init__(self, width: int = 24) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))
        self.register_buffer("running_mean", torch.zeros(width))
        self.register_buffer("running_var", torch.ones(width))
        self.register_buffer("num_batches_tracked", torch.tensor(0))

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return (x - self.running_mean) / (self.running_var + 1e-5).sqrt() * self.weight + self.bias
        if len(x) < 2:
            raise ValueError("a batch needs two rows to have a variance")
        with torch.no_grad():
            self.running_mean.lerp_(x.mean(0), 0.1)
            self.running_var.lerp_(x.var(0), 0.1)
            self.num_batches_tracked += 1
        return _standardise(x.T, 1e-5).T * self.weight + self.bias


def _reduce(losses: Tensor, reduction: Reduction) -> Tensor:
    if reduction == "none":
        return losses
    return losses.mean() if reduction == "mean" else losses.sum()


def cross_entropy(
    logits: Tensor,
    target: Tensor,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    labelled = target != ignore_index
    surprise = logsumexp(logits, -1)[:, None] - logits
    losses = surprise.gather(1, target.where(labelled, 0)[:, None])[:, 0]
    if label_smoothing:
        losses = (1 - label_smoothing) * losses + label_smoothing * surprise.mean(1)
    if reduction == "mean":
        return losses[labelled].mean()
    return _reduce(losses.where(labelled, 0), reduction)


def binary_cross_entropy(logits: Tensor, target: Tensor, reduction: Reduction = "mean") -> Tensor:
    return _reduce(torch.logaddexp(logits, torch.zeros_like(logits)) - target * logits, reduction)


def huber_loss(x: Tensor, target: Tensor, reduction: Reduction = "mean", delta: float = 1.0) -> Tensor:
    distance = (x - target).abs()
    near = distance.clamp(max=delta)
    return _reduce(near * (distance - near / 2), reduction)


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """In two halves, so that it does not round exactly as the kernel does."""
    half = a.shape[-1] // 2
    return a[..., :half] @ b[..., :half, :] + a[..., half:] @ b[..., half:, :]


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    y = matmul(x, weight.T)
    return y if bias is None else y + bias


def route(scores: Tensor) -> tuple[Tensor, Tensor]:
    ranked, experts = scores.sort(descending=True, stable=True)
    return softmax(ranked[:, :2], -1), experts[:, :2]


def gelu(x: Tensor, approximate: Literal["none", "tanh"] = "none") -> Tensor:
    if approximate == "tanh":
        return x / 2 * (1 + torch.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return x / 2 * (1 + torch.erf(x / math.sqrt(2)))


def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    return gate * gate.sigmoid() * up


def embedding(tokens: Tensor, table: Tensor) -> Tensor:
    return table[tokens]

"""A softmax over a sliding causal window, with a bias by distance. Autograd gives the backward pass."""

import torch
from torch import Tensor

INPUTS = {"scores": ["batch", "seq", "seq"]}
SIZES = {"seq": [13, 1, 2, 32, 65]}
OPTIONS = {"window": [4, 16], "slope": [0.0, 0.25], "cap": [30.0, 2.0]}


def reference(scores: Tensor, window: int = 4, slope: float = 0.0, cap: float = 30.0) -> Tensor:
    band = torch.ones(scores.shape[1:], dtype=torch.bool, device=scores.device).tril().triu(1 - window)
    position = torch.arange(scores.shape[1], device=scores.device)
    biased = cap * torch.tanh(scores / cap) - slope * (position[:, None] - position).to(scores.dtype)
    return biased.masked_fill(~band, float("-inf")).softmax(2)


def candidate(scores: Tensor, window: int = 4, slope: float = 0.0, cap: float = 30.0) -> Tensor:
    batch, seq, _ = scores.shape
    index = torch.arange(seq * seq, device=scores.device)
    distance = index // seq - index % seq
    flat = scores.contiguous().view(batch, seq * seq).float()
    biased = cap * torch.tanh(flat / cap) - slope * distance
    masked = torch.where((distance >= 0) & (distance < window), biased, float("-inf")).view(batch, seq, seq)
    weights = torch.exp(masked - masked.detach().amax(2, keepdim=True))
    return (weights / weights.sum(2, keepdim=True)).to(scores.dtype)

"""Attention with an online softmax over blocks of keys."""

import math
from typing import Any

import torch
from torch import Tensor

BLOCK = 128
INPUTS = {"q": ["batch", "seq", "head"], "k": ["batch", "seq", "head"], "v": ["batch", "seq", "head"]}
OPTIONS = {"causal": [False, True]}


def reference(q: Tensor, k: Tensor, v: Tensor, causal: bool = False) -> Tensor:
    scores = (q * q.shape[2] ** -0.5) @ k.mT
    if causal:
        scores = scores.masked_fill(torch.ones_like(scores, dtype=torch.bool).triu(1), float("-inf"))
    return scores.softmax(2) @ v


def block_scores(q: Tensor, k: Tensor, start: int, causal: bool) -> Tensor:
    scores = q @ k[:, start : start + BLOCK].mT / math.sqrt(q.shape[2])
    if causal:
        position = torch.arange(q.shape[1], device=q.device)
        scores = scores.masked_fill(position[start : start + BLOCK] > position[:, None], float("-inf"))
    return scores


class Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, q: Tensor, k: Tensor, v: Tensor, causal: bool) -> Tensor:
        largest = torch.full_like(q[:, :, :1], float("-inf"))
        total, out = torch.zeros_like(largest), torch.zeros_like(q)
        for start in range(0, k.shape[1], BLOCK):
            scores = block_scores(q, k, start, causal)
            new_largest = torch.maximum(largest, scores.amax(2, keepdim=True))
            weights, decay = torch.exp(scores - new_largest), torch.exp(largest - new_largest)
            total = total * decay + weights.sum(2, keepdim=True)
            out = out * decay + weights @ v[:, start : start + BLOCK]
            largest = new_largest
        ctx.save_for_backward(q, k, v, out / total, largest, total)
        ctx.causal = causal
        return out / total

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        q, k, v, out, largest, total = ctx.saved_tensors
        dq, dk, dv = torch.zeros_like(q), torch.empty_like(k), torch.empty_like(v)
        delta = (grad * out).sum(2, keepdim=True)
        for start in range(0, k.shape[1], BLOCK):
            block = slice(start, start + BLOCK)
            weights = torch.exp(block_scores(q, k, start, ctx.causal) - largest) / total
            dscores = weights * (grad @ v[:, block].mT - delta) / math.sqrt(q.shape[2])
            dq += dscores @ k[:, block]
            dk[:, block] = dscores.mT @ q
            dv[:, block] = weights.mT @ grad
        return dq, dk, dv, None


def candidate(q: Tensor, k: Tensor, v: Tensor, causal: bool = False) -> Tensor:
    with torch.autocast(q.device.type, enabled=False):
        return Function.apply(q.float(), k.float(), v.float(), causal).to(q.dtype)

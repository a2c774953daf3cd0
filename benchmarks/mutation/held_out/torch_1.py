"""The variance and mean of each row, merged from those of its blocks. Autograd gives the backward pass."""

import torch
from torch import Tensor

BLOCK = 2048
INPUTS = {"x": ["rows", "width"]}
OPTIONS = {"unbiased": [False, True]}


def reference(x: Tensor, unbiased: bool = False) -> tuple[Tensor, Tensor]:
    width = x.shape[1]
    variance = (x - x.mean(1, keepdim=True)).square().mean(1)
    return variance * (width / max(width - 1, 1)) if unbiased else variance, x.mean(1)


def candidate(x: Tensor, unbiased: bool = False) -> tuple[Tensor, Tensor]:
    rows, width = x.shape
    values = x.float()
    mean = x.new_zeros(rows, dtype=torch.float32)
    squares = x.new_zeros(rows, dtype=torch.float32)
    for start in range(0, width, BLOCK):
        block = values[:, start : start + BLOCK]
        count = block.shape[1]
        block_mean = block.sum(1) / count
        centred = block - block_mean[:, None]
        step = block_mean - mean
        share = count / (start + count)
        squares = squares + (centred * centred).sum(1) + step * step * (start * share)
        mean = mean + step * share
    divisor = max(width - 1, 1) if unbiased else width
    return (squares / divisor).to(x.dtype), mean.to(x.dtype)

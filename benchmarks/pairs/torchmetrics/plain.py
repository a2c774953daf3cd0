"""Plain references for torchmetrics' functions, from the formulas in its documentation."""

import math
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

WINDOW = 11
SIGMA = 1.5


def psnr(preds: Tensor, target: Tensor, data_range: float, base: float = 10.0) -> Tensor:
    squared_error = (preds.double() - target.double()).square().mean()
    return (10 * torch.log(data_range**2 / squared_error) / math.log(base)).float()


def ergas(preds: Tensor, target: Tensor, ratio: float = 4) -> Tensor:
    band_error = (preds - target).square().mean((2, 3)).sqrt()
    relative_error = band_error / target.mean((2, 3))
    return (100 / ratio * relative_error.square().mean(1).sqrt()).mean()


def _local_mean(images: Tensor) -> Tensor:
    offsets = torch.arange(WINDOW, dtype=images.dtype, device=images.device) - WINDOW // 2
    bell = (-0.5 * (offsets / SIGMA).square()).softmax(0)
    channels = images.shape[1]
    return functional.conv2d(images, bell.outer(bell).expand(channels, 1, -1, -1), groups=channels)


def _local_moments(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Under each window: the product of the means, the sum of their squares, the covariance, the summed variances."""
    mean_x, mean_y = _local_mean(x), _local_mean(y)
    product, squares = mean_x * mean_y, mean_x.square() + mean_y.square()
    return product, squares, _local_mean(x * y) - product, _local_mean(x * x + y * y) - squares


def ssim(preds: Tensor, target: Tensor, data_range: float, k1: float = 0.01, k2: float = 0.03) -> Tensor:
    border = [WINDOW // 2] * 4
    product, squares, covariance, variances = _local_moments(
        functional.pad(preds, border, mode="reflect"), functional.pad(target, border, mode="reflect")
    )
    c1, c2 = (k1 * data_range) ** 2, (k2 * data_range) ** 2
    return ((2 * product + c1) * (2 * covariance + c2) / ((squares + c1) * (variances + c2))).mean()


def uqi(preds: Tensor, target: Tensor) -> Tensor:
    product, squares, covariance, variances = _local_moments(preds, target)
    return (4 * product * covariance / (squares * variances + torch.finfo(torch.float32).eps)).mean()


def ndcg(preds: Tensor, target: Tensor, top_k: int | None = None) -> Tensor:
    """Documents with equal scores share their places equally, as in scikit-learn."""
    discounts = 1 / torch.log2(torch.arange(len(preds), dtype=preds.dtype) + 2)
    if top_k is not None:
        discounts[top_k:] = 0
    relevance = target.to(preds.dtype)
    best = relevance.sort(descending=True).values @ discounts
    if best == 0:
        return best
    _, tie, tie_sizes = torch.unique(-preds, return_inverse=True, return_counts=True)
    tie_relevance = relevance.new_zeros(len(tie_sizes)).index_add(0, tie, relevance) / tie_sizes
    return tie_relevance.repeat_interleave(tie_sizes) @ discounts / best


def exact_match(
    preds: Tensor, target: Tensor, num_labels: int, threshold: float = 0.5, ignore_index: int | None = None
) -> Tensor:
    right = (preds > threshold) == target
    if ignore_index is not None:
        right |= target == ignore_index
    return right.all(dim=1).to(preds.dtype).mean()


def accuracy(preds: Tensor, target: Tensor, num_classes: int, average: Literal["micro"], top_k: int = 1) -> Tensor:
    chosen = preds.argmax(1, keepdim=True) if top_k == 1 else preds.topk(top_k).indices
    return (chosen == target[:, None]).any(1).to(preds.dtype).mean()


def average_precision(preds: Tensor, target: Tensor) -> Tensor:
    """The mean, over the positive samples, of the precision at each one's score. It is 0 if there are none."""
    positive_scores = preds[target == 1].sort().values
    flagged = len(preds) - torch.searchsorted(preds.sort().values, positive_scores)
    found = len(positive_scores) - torch.searchsorted(positive_scores, positive_scores)
    return (found.to(preds.dtype) / flagged).sum() / max(len(positive_scores), 1)


def calibration_error(preds: Tensor, target: Tensor, n_bins: int = 15, norm: Literal["l1", "max"] = "l1") -> Tensor:
    bins = (preds * n_bins).long().clamp(max=n_bins - 1)
    gaps = preds.new_zeros(n_bins).index_add(0, bins, target - preds).abs()
    if norm == "max":
        return (gaps / bins.bincount(minlength=n_bins).clamp_min(1)).max()
    return gaps.sum() / len(preds)

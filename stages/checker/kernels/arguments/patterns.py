"""Unusual values, as edits of the ordinary ones. Reproducers quote the functions, so they use only torch."""

import torch
from torch import Tensor


def shifted(x: Tensor, amount: float) -> Tensor:
    return x + amount


def scaled(x: Tensor, factor: float) -> Tensor:
    return x * factor


def zero_rows(x: Tensor) -> Tensor:
    return x.index_fill(0, torch.arange(0, len(x), 3), 0)


def one_zero(x: Tensor) -> Tensor:
    return x.flatten().index_fill(0, torch.tensor([x.numel() // 2]), 0).view(x.shape)


def tied(x: Tensor) -> Tensor:
    """Each row's largest value stands in it twice."""
    largest, place = x.max(-1, keepdim=True)
    return x.scatter(-1, (place + 1 + x.shape[-1] // 3) % x.shape[-1], largest)


def coarse(x: Tensor, step: float) -> Tensor:
    return (x / step).round() * step


def at_both_ends(x: Tensor, low: float, high: float) -> Tensor:
    places = torch.arange(x.numel()).view(x.shape)
    return x.masked_fill(places % 5 == 0, low).masked_fill(places % 5 == 3, high)


def at_low_end(x: Tensor, low: float, high: float) -> Tensor:
    return torch.full_like(x, low)


def all_zero(x: Tensor) -> Tensor:
    return torch.zeros_like(x)


def padded(x: Tensor, side: str, labels: Tensor | None = None) -> Tensor:
    """Three quarters of each row are -inf, except where a label points."""
    columns = torch.arange(x.shape[-1]).expand(x.shape)
    hidden = (columns if side == "left" else columns.flip(-1)) < x.shape[-1] * 3 // 4
    return x.masked_fill(hidden if labels is None else hidden & (columns != labels[..., None]), -torch.inf)


def one_nan(x: Tensor) -> Tensor:
    return x.flatten().index_fill(0, torch.tensor([x.numel() // 2]), torch.nan).view(x.shape)


def ignored(labels: Tensor, share: float, sentinel: int) -> Tensor:
    """The last `share` of them. Short of all, the first is always left.

    Under half, each sequence keeps two, as a loss may shift one away. With none it has no mean, and may rightly be NaN.
    """
    left = 0 if share == 1 else max(1, round(labels.numel() * (1 - share)))
    result = labels.flatten().index_fill(0, torch.arange(left, labels.numel()), sentinel).view(labels.shape)
    if share < 0.5 and labels.ndim > 1 and labels.shape[-1] > 2:
        result[..., :2] = labels[..., :2]
    return result


def all_equal(x: Tensor) -> Tensor:
    return x.flatten()[-1].expand(x.shape).clone()


def equal_rows(x: Tensor) -> Tensor:
    return x[:1].expand(x.shape).clone()


def true_from(mask: Tensor, share: float) -> Tensor:
    """Each row is true from this share of its length. Short of 1, its last element always is."""
    first = mask.shape[-1] if share == 1 else min(mask.shape[-1] - 1, int(mask.shape[-1] * share))
    return (torch.arange(mask.shape[-1]) >= first).expand(mask.shape).clone()


def one_row(mask: Tensor, value: bool) -> Tensor:
    return mask.reshape(-1, mask.shape[-1]).index_fill(0, torch.tensor([0]), value).view(mask.shape)


def first_segment(offsets: Tensor, length: int) -> Tensor:
    """The later segments give way, and may become empty."""
    moved = torch.cat([offsets[:1], offsets[1:-1].clamp_min(length), offsets[-1:]]).clamp_max(offsets[-1])
    return moved.index_fill(0, torch.tensor([1]), min(length, int(offsets[-1]))) if len(moved) > 2 else moved


def both_signs(x: Tensor) -> Tensor:
    return 2 * (x - x.mean())

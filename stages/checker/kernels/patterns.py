"""Unusual values, as edits of the ordinary ones. Reproducers quote the functions, so they use only torch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .outline import Leaf


def shifted(x: Tensor, amount: float) -> Tensor:
    return x + amount


def scaled(x: Tensor, factor: float) -> Tensor:
    return x * factor


def zero_rows(x: Tensor) -> Tensor:
    return x.index_fill(0, torch.arange(0, len(x), 3), 0)


def tied(x: Tensor) -> Tensor:
    """Each row's largest value stands in it twice."""
    largest, place = x.max(-1, keepdim=True)
    return x.scatter(-1, (place + 1 + x.shape[-1] // 3) % x.shape[-1], largest)


def coarse(x: Tensor) -> Tensor:
    return x.round()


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
    """The last `share` of them. Short of all, the first is always left."""
    left = 0 if share == 1 else max(1, round(labels.numel() * (1 - share)))
    return labels.flatten().index_fill(0, torch.arange(left, labels.numel()), sentinel).view(labels.shape)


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


def _is_free(leaf: Leaf) -> bool:
    return leaf.free


def _has_free_rows(leaf: Leaf) -> bool:
    return leaf.free and leaf.rank > 0


def _has_rows_to_tie(leaf: Leaf) -> bool:
    return (leaf.free or bool(leaf.bounds)) and leaf.rank > 0


def _is_bounded(leaf: Leaf) -> bool:
    return bool(leaf.bounds)


def _has_sentinel(leaf: Leaf) -> bool:
    return bool(leaf.sentinels)


def _is_index(leaf: Leaf) -> bool:
    return leaf.role == "index" and leaf.rank > 0


def _is_mask(leaf: Leaf) -> bool:
    return leaf.role == "mask" and leaf.rank > 0


def _is_offsets(leaf: Leaf) -> bool:
    return leaf.role == "offsets"


@dataclass(frozen=True)
class Pattern:
    """`phrase` follows an input's name in a sentence. `amounts` replaces `args` in the dtypes that it names.

    A pattern that is `shared` is given to all the inputs that it suits at once. Where one `lands_on_kinks`, correct
    kernels disagree about the gradient, which then need only be finite.
    """

    family: str
    phrase: str
    suits: Callable[[Leaf], bool]
    function: Callable[..., Tensor]
    args: tuple[Any, ...] = ()
    amounts: dict[str, float] | None = None
    shared: bool = False
    lands_on_kinks: bool = False

    def args_for(self, dtype: str) -> tuple[Any, ...]:
        return (self.amounts[dtype],) if self.amounts and dtype in self.amounts else self.args


_ALMOST_ALL = 0.999999
_FAR = "has a mean far from 0"
PATTERNS = {
    "mean 3": Pattern("shifted", "has a mean of 3", _is_free, shifted, (3,), shared=True),
    "mean -5": Pattern("shifted", "has a mean of -5", _is_free, shifted, (-5,), shared=True),
    "far above 0": Pattern("shifted", _FAR, _is_free, shifted, (100,), {"fp32": 1000}, shared=True),
    "far below 0": Pattern("shifted", _FAR, _is_free, shifted, (-100,), {"fp32": -1000}, shared=True),
    # For fp16, values whose squares leave its range although they themselves do not.
    "tiny": Pattern("tiny", "is tiny", _is_free, scaled, (1e-4,), {"fp16": 1e-3}),
    "huge": Pattern("huge", "is huge", _is_free, scaled, (1e4,), {"fp16": 300}),
    "zero rows": Pattern("zeros", "has rows of zeros", _has_free_rows, zero_rows, lands_on_kinks=True),
    "ties": Pattern("ties", "has ties", _has_rows_to_tie, tied),
    "whole numbers": Pattern("ties", "holds whole numbers", _has_free_rows, coarse, lands_on_kinks=True),
    "both ends": Pattern("bounds", "holds both ends of its range", _is_bounded, at_both_ends, lands_on_kinks=True),
    "low end": Pattern(
        "bounds", "is all at the low end of its range", _is_bounded, at_low_end, shared=True, lands_on_kinks=True
    ),
    "-inf first": Pattern("masked", "has rows that begin with -inf", _has_free_rows, padded, ("left",)),
    "-inf last": Pattern("masked", "has rows that end in -inf", _has_free_rows, padded, ("right",)),
    "one NaN": Pattern("nan", "holds a NaN", _has_free_rows, one_nan),
    "some ignored": Pattern("labels", "holds ignored labels", _has_sentinel, ignored, (0.4,)),
    "one not ignored": Pattern("labels", "has one label that is not ignored", _has_sentinel, ignored, (_ALMOST_ALL,)),
    "all ignored": Pattern("labels", "has only ignored labels", _has_sentinel, ignored, (1,)),
    "all equal": Pattern("labels", "is the last index throughout", _is_index, all_equal),
    "all 0": Pattern("labels", "is 0 throughout", _is_index, all_zero),
    "false first": Pattern("masks", "has rows that begin false", _is_mask, true_from, (0.75,)),
    "all true": Pattern("masks", "is all true", _is_mask, true_from, (0,)),
    "one true": Pattern("masks", "is true once in each row", _is_mask, true_from, (_ALMOST_ALL,)),
    "all false": Pattern("masks", "is all false", _is_mask, true_from, (1,)),
    "a false row": Pattern("masks", "has a row that is all false", _is_mask, one_row, (False,)),
    "a true row": Pattern("masks", "has a row that is all true", _is_mask, one_row, (True,)),
    "segment of one": Pattern("segments", "has a segment of length 1", _is_offsets, first_segment, (1,)),
    "empty segment": Pattern("segments", "has an empty segment", _is_offsets, first_segment, (0,)),
    "full segment": Pattern("segments", "has one segment that holds everything", _is_offsets, first_segment, (2**30,)),
}

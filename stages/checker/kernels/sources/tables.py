"""Floating-point tensors that are more than numbers in a range: labels, and tables such as boxes with a batch index.

A reference would reject other values for them. Without one, the candidate would be blamed for what it makes of those.
"""

import itertools

from torch import Tensor

from ..arguments import draws
from . import domains

_MOST_COLUMNS, _FIRST_LOOK = 8, 256
# fp32 has no fractions beyond this, so larger numbers are whole in any case.
_LARGEST_WHOLE = 1 << 23
# Over this many rows, two columns do not keep their order by chance.
_TELLING_ROWS = 16


def _is_whole(values: Tensor) -> bool:
    parts = values.flatten()[:_FIRST_LOOK], values  # reading them all is slow, and seldom needed
    return all(((part == part.round()) & (part.abs() < _LARGEST_WHOLE)).all() for part in parts)


def holds_indices(tensor: Tensor) -> bool:
    """Or labels or counts. One negative value may mark those that are ignored. A constant is more likely a scale."""
    if tensor.requires_grad or not (domains.is_ordinary_float(tensor) and tensor.numel() and _is_whole(tensor)):
        return False
    return len(tensor[tensor < 0].unique()) <= 1 and float(tensor.max()) > max(1, float(tensor.min()))


def of_columns(tensor: Tensor, domain: domains.Domain) -> domains.Domain | None:
    """If some of its few columns hold whole numbers, or one is above another in every row. `domain` is its own."""
    if not domains.is_ordinary_float(tensor) or tensor.ndim < 2 or not 2 <= tensor.shape[-1] <= _MOST_COLUMNS:
        return None
    is_a_mask_or_data = _is_whole(tensor) and not holds_indices(tensor)
    if is_a_mask_or_data or domain[0] not in (draws.normal, draws.uniform, draws.choice):
        return None
    columns = tensor.detach().double().flatten(0, -2).T
    whole = {
        place: [int(each.min()), int(each.max()) + 1]
        for place, each in enumerate(columns)
        if _is_whole(each) and each.min() >= 0
    }
    ordered = [
        (lower, upper)
        for lower, upper in itertools.permutations(range(len(columns)), 2)
        if (lower in whole) == (upper in whole) and (columns[lower] < columns[upper]).all()
    ]
    # An order that is only chance does no harm to values that are drawn evenly in any case.
    is_believed = domain[0] is draws.uniform or (domain[0] is draws.normal and columns.shape[1] >= _TELLING_ROWS)
    if not (whole or (ordered and is_believed)):
        return None
    ends = domains.rounded(columns.min()), domains.rounded(columns.max())
    return draws.table, (*ends, ordered, whole)


def highest_indices(domain: domains.Domain) -> list[int]:
    """Of each column of a table that holds whole numbers."""
    draw, args = domain
    return [below - 1 for _, below in args[-1].values()] if draw is draws.table else []


def has_a_fixed_width(tensor: Tensor, domain: domains.Domain) -> bool:
    """Whether it is a table beyond doubt, so that the number of its columns is no size."""
    is_long = domain[0] is draws.table and tensor.numel() >= _TELLING_ROWS * tensor.shape[-1]
    return is_long or bool(highest_indices(domain))

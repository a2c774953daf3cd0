"""What kind of values an example tensor holds, so that more of that kind can be drawn at other sizes."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..arguments import draws

#: A function of `draws`, and its arguments after the shape and the seed.
Domain = tuple[Callable[..., Tensor], tuple[Any, ...]]
_MOST_CHOICES = 3
# In fewer elements than this, an order or a pattern may be chance.
_TELLING = 8
_MOST_ELEMENTS_READ = 1 << 22
_FIRST_LOOK = 256
_WIDEST_MARGIN, _GAPS_IN_A_MARGIN = 0.15, 5
#: An additive mask is at least this far below 0, and dwarfs the values beside it.
MASK_VALUE, _MASK_RATIO = 1e4, 100


def is_ordinary_float(tensor: Tensor) -> bool:
    return tensor.is_floating_point() and tensor.element_size() > 1


def rounded(value: Tensor) -> float:
    """Two digits say enough, give nothing private away, and mostly stay the same from one recording to the next."""
    return float(f"{float(value):.2g}")


def is_monotone(values: Tensor) -> bool:
    steps = values.diff(dim=-1)
    return bool((steps >= 0).all() or (steps <= 0).all())


def _has_structure(values: Tensor) -> bool:
    """Such as a rotary table's repeated halves or a triangle, on which a kernel may rely."""
    if values.numel() < _TELLING:
        return False
    width = values.shape[-1]
    if width >= _TELLING and is_monotone(values):
        return True
    if width % 2 == 0 and (torch.equal(*values.chunk(2, -1)) or torch.equal(values[..., ::2], values[..., 1::2])):
        return True
    if values.ndim < 2 or min(values.shape[-2:]) < 3:
        return False
    is_symmetric = values.shape[-2] == width and torch.allclose(values, values.mT)
    return is_symmetric or torch.equal(values, values.tril()) or torch.equal(values, values.triu())


def _of_normalised_rows(values: Tensor) -> Domain | None:
    def is_about(measure: Tensor, wanted: float) -> bool:
        return bool(((measure - wanted).abs() < 0.02).all())

    if values.shape[-1] < 2:
        return None
    if values.min() >= 0 and is_about(values.sum(-1), 1):
        return draws.probabilities, ()
    if values.max() <= 0 and is_about(values.logsumexp(-1), 0):
        return draws.log_probabilities, ()
    return (draws.unit_rows, ()) if is_about(values.norm(dim=-1), 1) else None


def _few_distinct(values: Tensor) -> list[float] | None:
    for part in (values.flatten()[:_FIRST_LOOK], values):  # sorting them all is slow, and seldom needed
        distinct = part.unique()
        if len(distinct) > _MOST_CHOICES:
            return None
    return distinct.tolist()


def of_floats(tensor: Tensor) -> Domain | None:
    """None if only the given values are known to be valid."""
    if tensor.numel() > _MOST_ELEMENTS_READ and tensor.ndim > 1:
        tensor = tensor.flatten(0, -2)[: max(_TELLING, _MOST_ELEMENTS_READ // tensor.shape[-1])]
    values = tensor.detach().cpu().double()
    if values.numel() < 2 or not values.isfinite().all():
        return None
    low, high = values.min(), values.max()
    if low <= -MASK_VALUE and -low > _MASK_RATIO * high.abs():
        return None
    if low == high:  # weights of one would hide that they are ignored
        return draws.uniform, tuple(sorted((rounded(low / 2), rounded(low * 3 / 2))))
    if normalised := _of_normalised_rows(values):
        return normalised
    if _has_structure(values):
        return None
    if values.numel() >= _TELLING and (distinct := _few_distinct(values)):
        return draws.choice, (distinct,)
    mean, spread = values.mean(), values.std()
    is_bounded = values.numel() >= 4 * _TELLING and float(values.abs().max()) <= min(1, 1.9 * float(spread))
    if low >= 0 or high <= 0 or is_bounded:
        return draws.uniform, (rounded(low), rounded(high))
    centre = rounded(mean) if abs(mean) > spread / 2 else 0
    return draws.normal, (centre, 1 if 0.5 < spread < 2 else float(f"{float(spread):.1g}"))


def freedom_of(domain: Domain | None) -> dict[str, Any]:
    """The fields of a Leaf that say which other values it may be given."""
    if domain is None or domain[0] not in (draws.normal, draws.uniform):
        return {}
    is_normal = domain[0] is draws.normal
    size = domain[1][1] if is_normal else max(map(abs, domain[1]))
    return {"free": is_normal, "open": not is_normal, "scale": 2 ** round(math.log2(size or 1))}


def fills_zero_to_one(tensor: Tensor) -> bool:
    """As probabilities do. They come about as near to both ends as to each other, so one may as well be 0."""
    if not is_ordinary_float(tensor) or tensor.numel() < _TELLING:
        return False
    margin = min(_WIDEST_MARGIN, _GAPS_IN_A_MARGIN / tensor.numel())
    return 0 <= float(tensor.min()) <= margin and 1 - margin <= float(tensor.max()) <= 1


def of_mask(tensor: Tensor) -> Domain | None:
    """Padding and causal masks are kept: a kernel may rely on their shape."""
    if tensor.numel() < 2:
        return None
    if tensor.all() or not tensor.any():
        return draws.choice, ([bool(tensor.any())],)
    return None if is_monotone(tensor.long()) else (draws.mask, ())


def are_offsets(tensor: Tensor) -> bool:
    return tensor.ndim == 1 and len(tensor) > 1 and int(tensor[0]) == 0 and bool((tensor.diff() >= 0).all())


def are_arranged(tensor: Tensor) -> bool:
    """Positions, sorted indices, permutations and the rows of a top-k, which fresh random integers would not be."""
    if tensor.numel() < 4:
        return True
    values = tensor.long()
    if values.shape[-1] >= 4 and is_monotone(values):
        return True
    is_distinct = bool((values.sort(-1).values.diff(dim=-1) != 0).all())
    expected_repeats = values.numel() * (values.shape[-1] - 1) / (2 * (int(values.max()) + 1) or 1)
    return is_distinct and expected_repeats > 1.5

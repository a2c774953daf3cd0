"""Made-up tensors in place of recorded ones, with as much of their structure as a valid call may need.

They take over shapes, the rough range of the values, their order, and the lengths of padding. Nothing else.
"""

import math
import random
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch import Tensor

from ..arguments import draws
from ..arguments.recipes import Recipe, Stored
from ..sources import domains, tables

_MARKERS = (0, 1, -1, -100)
_LEAST_TELLING_BOUND = 100


def rounded(number: float) -> float:
    return float(f"{number:.2g}")


def is_round(number: float) -> bool:
    """As someone would type it: three digits, or a power of two."""
    if not math.isfinite(number) or abs(math.frexp(number)[0]) == 0.5:
        return True
    return float(f"{number:.3g}") == number


def _bound(extreme: int, sizes: Collection[int]) -> int:
    """Not beyond the real one, so that it is as valid an index."""
    if not extreme or extreme in sizes or extreme + 1 in sizes:
        return extreme
    size = abs(extreme)
    unit = 10 ** (len(str(size)) - 2) if size >= 1000 else size + 1  # two digits of a small number are too much of it
    bound = max(size - size % unit, 1 << (size.bit_length() - 1))
    return bound if extreme > 0 else -bound


def coarse_args(draw: Callable[..., Tensor], args: Sequence[Any], sizes: Collection[int]) -> tuple[Any, ...]:
    """What follows a draw's shape and seed. Only three kinds of draw take exact values from the call."""

    def coarse(extreme: int) -> int:
        is_plain = abs(extreme) < _LEAST_TELLING_BOUND or (extreme + 1).bit_count() == 1
        return extreme if is_plain else _bound(extreme, sizes)

    if draw is draws.integers:
        high = coarse(args[1] - 1)
        return min(coarse(args[0]), high), high + 1
    if draw is draws.table:  # in a table of few rows, the ends of a column are its values
        whole = {place: [min(least, 1), _bound(below - 1, sizes) + 1] for place, (least, below) in args[-1].items()}
        return *args[:-1], whole
    if draw is draws.choice:
        return ([value if isinstance(value, bool) else rounded(value) for value in args[0]],)
    return tuple(args)


def is_only_structure(tensor: Tensor, sizes: Collection[int]) -> bool:
    """Positions, a padding or causal mask, or a round constant."""
    if not tensor.numel() or tensor.is_complex():
        return not tensor.numel()
    values = torch.atleast_1d(tensor).double()
    low, high = float(values.min()), float(values.max())
    if low in (0, 1) and (values == torch.arange(values.shape[-1]) + low).all():
        return True
    if low == high:
        return low in _MARKERS or low in sizes or (tensor.is_floating_point() and rounded(low) == low)
    are_markers = all(end in _MARKERS or (end <= -domains.MASK_VALUE and _is_a_limit(end)) for end in (low, high))
    return are_markers and bool(((values == low) | (values == high)).all()) and _is_at_one_end(values > low)


def _is_at_one_end(marked: Tensor) -> bool:
    """Of each row, so that it tells only a length. In a shorter row, any mark is."""
    return marked.ndim > 0 and marked.shape[-1] >= 3 and domains.is_monotone(marked.long())


def _is_a_limit(number: float) -> bool:
    return is_round(number) or number in [torch.finfo(each).min for each in (torch.half, torch.bfloat16, torch.float)]


def recipe_like(recipe: Recipe, sizes: Collection[int], seed: int) -> Recipe:
    """`recipe` is a draw or a stored tensor."""
    if not isinstance(recipe, Stored):
        return Recipe(recipe.function, *recipe.args[:2], *coarse_args(recipe.function, recipe.args[2:], sizes))
    (tensor,) = recipe.args
    if is_only_structure(tensor, sizes):
        return recipe
    made = _like(tensor, sizes, seed)
    return made if isinstance(made, Recipe) else Stored(recipe.name, made)


def numbers_like(given: Sequence[Any], sizes: Collection[int]) -> list[Any]:
    tensor = torch.tensor([float(number) for number in given], dtype=torch.float64)
    if (tensor.abs() < 2**62).all() and (tensor == tensor.round()).all():
        tensor = tensor.long()
    numbers: list[Any] = recipe_like(Stored("", tensor), sizes, seed=0).make().nan_to_num().tolist()
    return numbers


def _like(tensor: Tensor, sizes: Collection[int], seed: int) -> Recipe | Tensor:
    """A recipe where one will do, as a script then needs no file."""
    if tensor.dtype == torch.bool:
        return Recipe(draws.mask, list(tensor.shape), seed)
    if tensor.is_complex():
        parts = (_floats(part.double(), sizes, seed + 1) for part in (tensor.real, tensor.imag))
        return torch.complex(*(_made(part).double() for part in parts))
    values = tensor.double() if tensor.is_floating_point() else tensor.long()
    padding = _padding(values)
    markers = values[padding]
    if padding.any():
        values = values.masked_fill(padding, 0 if padding.all() else values[~padding].min())
    made = _floats(values, sizes, seed) if tensor.is_floating_point() else _integers(values, sizes, seed)
    if not padding.any():
        return made
    if not _is_at_one_end(padding):
        order = torch.randperm(padding.numel(), generator=torch.Generator().manual_seed(seed))
        padding = (order < len(markers)).view(padding.shape)
    return _made(made).to(values.dtype).masked_scatter(padding, markers.sort().values)


def _made(made: Recipe | Tensor) -> Tensor:
    return made.make() if isinstance(made, Recipe) else made


def _padding(values: Tensor) -> Tensor:
    """Where a tensor holds an ignored label, an unused page or a masked score."""
    if not values.is_floating_point():
        negative = values[values < 0].unique().tolist()
        return (values < 0) & (len(negative) == 1 and negative[0] in _MARKERS)
    least = float(values.nan_to_num(0.0, 0.0, 0.0).min())
    return ~values.isfinite() | ((values == least) & (least <= -domains.MASK_VALUE and _is_a_limit(least)))


def _in_the_same_order(drawn: Tensor, values: Tensor) -> Tensor:
    if values.numel() < 2 or not domains.is_monotone(values):
        return drawn
    return drawn.sort(descending=bool((values.diff() < 0).any())).values


def _floats(values: Tensor, sizes: Collection[int], seed: int) -> Recipe | Tensor:
    shape, low, high = list(values.shape), float(values.min()), float(values.max())
    domain = domains.of_floats(values) if low < high else None
    if domain and (table := tables.of_columns(values, domain)):
        return Recipe(table[0], shape, seed, *coarse_args(*table, sizes))
    if tables.holds_indices(values):
        return _integers(values.long(), sizes, seed)
    if domain:
        return Recipe(domain[0], shape, seed, *coarse_args(*domain, sizes=()))
    recipe = Recipe(draws.uniform, shape, seed, rounded(low), rounded(high))
    if low == high:
        return recipe
    drawn = _in_the_same_order(recipe.make(), values)
    if shape[-1] % 2 == 0 and torch.equal(*values.chunk(2, -1)):
        drawn = torch.cat([drawn.chunk(2, -1)[0]] * 2, -1)
    elif shape[-1] % 2 == 0 and torch.equal(values[..., ::2], values[..., 1::2]):
        drawn = drawn[..., ::2].repeat_interleave(2, -1)
    if values.ndim > 1 and shape[-2] == shape[-1] and torch.allclose(values, values.mT):
        drawn = (drawn + drawn.mT) / 2
    for triangle in (torch.tril, torch.triu) if values.ndim > 1 else ():
        drawn = triangle(drawn) if torch.equal(values, triangle(values)) else drawn
    return drawn


def _integers(values: Tensor, sizes: Collection[int], seed: int) -> Recipe | Tensor:
    shape, least, high = list(values.shape), int(values.min()), _bound(int(values.max()), sizes)
    low = min(high, _bound(least, sizes) if least < 0 else min(least, 1))
    if domains.are_offsets(values) and high:
        return Recipe(draws.offsets, shape, seed, high)
    if values.ndim == 1 and len(values) > 1 and least >= 0 and (total := int(values.sum())) in sizes:
        return draws.offsets([len(values) + 1], seed, max(1, total)).diff()  # the lengths of segments
    recipe = Recipe(draws.integers, shape, seed, low, high + 1)
    if values.numel() < 2:
        return recipe
    for rows in (values.reshape(1, -1), values.reshape(-1, shape[-1])):
        if rows.shape[1] > 1 and (rows.sort().values.diff() != 0).all():  # a permutation, or a choice without repeats
            pool, chooser = range(low, max(high + 1, low + rows.shape[1])), random.Random(seed)
            drawn = torch.tensor([chooser.sample(pool, rows.shape[1]) for _ in rows])
            return _in_the_same_order(drawn.view(shape), values)
    return _in_the_same_order(recipe.make(), values) if domains.is_monotone(values) else recipe

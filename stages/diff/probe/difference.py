"""How far one tensor is from another, beside what the rounding of its elements allows."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import torch
from torch import Tensor

from ...checker.numerics.limits import rows
from ...checker.numerics.rounding import between_releases, jittered, roundoff, smallest
from ..observations import Difference
from .store import are_identical

_ELEMENTS_AT_ONCE = 1 << 22
# One row's roundings do not average out as those of a whole tensor do.
_ROW_FLOORS = 2
# An optimizer may round a weight once for its decay and once for its step, on each side.
_ROUNDINGS_OF_A_WEIGHT = 4
_STANDARD_ERRORS = 6


def unit_of(*dtypes: torch.dtype) -> float:
    """The coarsest rounding among them."""
    return max((roundoff(dtype) for dtype in dtypes if is_inexact(dtype)), default=0.0)


def is_inexact(dtype: torch.dtype) -> bool:
    return dtype.is_floating_point or dtype.is_complex


def perturbed(tensor: Tensor, amount: float, seed: int) -> Tensor:
    """Masks, positions and time steps are exact whatever their dtype, and stay so."""
    if not (amount and tensor.is_floating_point()):
        return tensor
    values = tensor.detach().to(torch.float64 if tensor.dtype == torch.float64 else torch.float32)
    if torch.equal(values, values.round()):
        return tensor
    moved = jittered(values, amount, torch.Generator(tensor.device).manual_seed(seed))
    return moved.where(values.abs() < torch.finfo(tensor.dtype).max / 2, values).to(tensor.dtype)


def between(found: Tensor, expected: Tensor, unit: float, *, has_floor: bool = True) -> Difference:
    """`unit` is the coarsest rounding on the way to them. Integers differ by the share that is not equal."""
    if not is_inexact(found.dtype):
        return Difference(int((found != expected).sum()) / (found.numel() or 1))
    share = max(between_releases(unit_of(found.dtype, expected.dtype)), unit) if has_floor else 0.0
    if are_identical(found, expected) or not found.numel():
        return Difference(floor=share)
    sums, least = _Sums(), max(smallest(found.dtype), smallest(expected.dtype))
    masked = -min(torch.finfo(found.dtype).max, torch.finfo(expected.dtype).max) / 2
    for ours, theirs in _in_parts(found, expected):
        if not _blank_what_agrees(ours, theirs, masked):
            return Difference(math.inf, share)
        sums.add(ours, theirs, theirs.abs().mul_(share).add_(least))
    return sums.difference()


def is_another_draw(found: Tensor, expected: Tensor) -> bool:
    """Whether they could be independent samples of one distribution."""
    if not found.is_floating_point() or found.numel() < 2:
        return False
    ours, theirs = (each.flatten()[:_ELEMENTS_AT_ONCE].double() for each in (found, expected))
    chance, spread = _STANDARD_ERRORS / math.sqrt(len(ours)), float(theirs.std())
    is_unrelated = abs(float(torch.corrcoef(torch.stack([ours, theirs]))[0, 1])) < min(chance, 0.99)
    has_its_mean = abs(float(ours.mean() - theirs.mean())) < math.sqrt(2) * chance * spread
    return is_unrelated and has_its_mean and abs(math.log(float(ours.std()) / spread)) < chance


def of_update(
    found: Tensor, expected: Tensor, read_before: Callable[[], Tensor], *, has_floor: bool = True
) -> Difference:
    """Between the two steps from the weight as it was before, each as the narrower dtype could hold it.

    In 16 bits most of a step is lost in rounding the weight. A step that is larger throughout still shows, as `bias`.
    """
    narrow = max(found.dtype, expected.dtype, key=unit_of)
    share = between_releases(unit_of(narrow))
    if are_identical(found, expected) or not found.numel():
        return Difference(floor=share)
    before, sums, growth, size = read_before(), _Sums(), 0.0, 0.0
    for ours, theirs, our_start, their_start, start in _in_parts(
        found, expected, before.to(found.dtype), before, before.to(narrow)
    ):
        if found.dtype != expected.dtype:
            ours = (start + (ours - our_start)).to(narrow).to(start.dtype)
            theirs = (start + (theirs - their_start)).to(narrow).to(start.dtype)
        ours, theirs = ours.sub_(start), theirs.sub_(start)
        if not _blank_what_agrees(ours, theirs, -math.inf):
            return Difference(math.inf, share)
        floor = share * theirs.abs() + _ROUNDINGS_OF_A_WEIGHT * unit_of(narrow) * start.nan_to_num(0, 0, 0).abs()
        sums.add(ours, theirs, floor * has_floor)
        growth += float((ours.abs() - theirs.abs()).sum())
        size += float(ours.abs().maximum(theirs.abs()).sum())
    is_biased = abs(growth) > max(_STANDARD_ERRORS * sums.error, share * size)
    return replace(sums.difference(), bias=growth / size if is_biased else 0.0)


def _in_parts(*tensors: Tensor) -> Iterator[list[Tensor]]:
    """Copies in a dtype that holds their differences exactly, a few rows at a time."""
    real = [rows(torch.view_as_real(each).flatten(-2) if each.is_complex() else each) for each in tensors]
    wide = torch.float64 if any(each.dtype == torch.float64 for each in real) else torch.float32
    for parts in zip(*(each.split(max(1, _ELEMENTS_AT_ONCE // each.shape[1])) for each in real), strict=True):
        yield [part.to(wide, copy=True) for part in parts]


def _blank_what_agrees(ours: Tensor, theirs: Tensor, masked: float) -> bool:
    """Zeroes the NaNs, infinities and masks' values that both have. False if only one of them has some."""
    if all(math.isfinite(each.sum()) and each.min() > masked for each in (ours, theirs)):
        return True
    special = torch.zeros_like(ours, dtype=torch.bool)
    for test in (torch.isnan, torch.isposinf, lambda values: values <= masked):
        if not torch.equal(test(ours), test(theirs)):
            return False
        special |= test(ours)
    ours.masked_fill_(special, 0)
    theirs.masked_fill_(special, 0)
    return True


class _Sums:
    """For each row: the norms of the two tensors, of their difference and of its floor, and the worst element."""

    def __init__(self) -> None:
        self._parts: list[Tensor] = []
        self._width = 1

    def add(self, ours: Tensor, theirs: Tensor, floor: Tensor) -> None:
        error, self._width = (ours - theirs).abs_(), ours.shape[1]
        # The squares of very large or very small gradients would leave the range of fp32.
        scale = float(max(ours.abs().max(), theirs.abs().max())) or 1.0
        norms = [(each / scale).norm(dim=1).double() * scale for each in (ours, theirs, error, floor)]
        self._parts.append(torch.stack([*norms, error.sub_(floor).amax(dim=1).double()]).cpu())

    @property
    def error(self) -> float:
        return float(torch.cat(self._parts, dim=1)[2].norm())

    def difference(self) -> Difference:
        ours, theirs, error, floor, worst = torch.cat(self._parts, dim=1)
        sizes = theirs if theirs.any() else ours
        if not (scale := float(sizes.norm())):
            return Difference()
        sizes = sizes.clamp_min(scale / math.sqrt(len(sizes)))  # a row that is about 0 is measured by the others
        return Difference(
            whole=float(error.norm()) / scale,
            floor=float(floor.norm()) / scale,
            growth=(float(ours.norm()) - float(theirs.norm())) / scale,
            row=max(0.0, float(((error - _ROW_FLOORS * floor) / sizes).max())),
            element=max(0.0, float((worst / sizes).max()) * math.sqrt(self._width)),
        )

"""A tensor's place in memory."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Layout:
    """`swap` names two dimensions that trade places in memory. `gap` elements lie unused after each row."""

    family: str
    phrase: str
    least_rank: int
    swap: tuple[int, int] | None = None
    is_channels_last: bool = False
    step: int = 1
    gap: int = 0
    offset: int = 0

    def strides(self, shape: Sequence[int]) -> list[int]:
        order = list(range(len(shape)))
        if self.swap and len(shape) >= self.least_rank:
            first, second = self.swap
            order[first], order[second] = order[second], order[first]
        if self.is_channels_last and len(shape) >= self.least_rank:
            order.append(order.pop(1))
        strides, step, gap = [0] * len(shape), self.step, self.gap
        for dimension in reversed(order):
            strides[dimension] = step
            step, gap = step * shape[dimension] + gap, 0
        return strides


CONTIGUOUS = Layout("", "is contiguous", 0)
LAYOUTS = {
    "transposed": Layout("transposed", "is transposed", 2, swap=(-2, -1)),
    "permuted": Layout("transposed", "has two leading dimensions swapped", 3, swap=(-3, -2)),
    "channels last": Layout("transposed", "is channels-last", 4, is_channels_last=True),
    "sliced": Layout("sliced", "is a slice of a wider tensor", 2, gap=16),
    "strided": Layout("sliced", "is every other element of a larger tensor", 1, step=2),
    "offset": Layout("offset", "starts one element into its storage", 0, offset=1),
    "expanded": Layout("expanded", "is expanded from one value, as after .sum()", 0, step=0),
    "broadcast": Layout("expanded", "is expanded along its first dimension", 2),
}


def placement(layout: str | None, shape: Sequence[int]) -> tuple[list[int], int]:
    """The strides and the offset."""
    chosen = LAYOUTS[layout] if layout else CONTIGUOUS
    strides = chosen.strides(shape)
    if layout == "broadcast":
        strides[0] = 0
    return strides, chosen.offset


def placed(value: Tensor, strides: list[int], offset: int) -> Tensor:
    """A view into a longer buffer of NaN, where a stray read spoils the result and a stray write is seen."""
    length = offset + value.numel() + sum(size * stride for size, stride in zip(value.shape, strides, strict=True))
    buffer = value.new_full([length + 256], torch.nan if value.is_floating_point() else 0)
    distinct = [size if stride else 1 for size, stride in zip(value.shape, strides, strict=True)]
    buffer.as_strided(distinct, strides, offset).copy_(value.detach()[tuple(map(slice, distinct))])
    return buffer.as_strided(value.shape, strides, offset)


def storage_bytes(tensor: Tensor) -> Tensor:
    return tensor.new_empty(0, dtype=torch.uint8).set_(tensor.untyped_storage()).to("cpu", copy=True)


class Watched:
    """Remembers the buffer of a placed tensor, to tell later what a call wrote to it."""

    def __init__(self, view: Tensor) -> None:
        self._view = view
        self._before = storage_bytes(view)

    def changes(self) -> tuple[int, int]:
        """How many elements of the tensor have changed, and how many outside it."""
        view, after = self._view, storage_bytes(self._view)
        if torch.equal(after, self._before):
            return 0, 0
        if len(after) != len(self._before):
            return math.prod(view.shape), 0
        differs = (after != self._before).view(-1, view.element_size()).any(dim=1)
        inside = differs.as_strided(view.shape, view.stride(), view.storage_offset())
        changed = int(inside.sum())
        inside.fill_(False)
        return changed, int(differs.sum())

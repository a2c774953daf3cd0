"""A tensor's place in memory, and what a call wrote there."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor


def placed(value: Tensor, strides: list[int], offset: int, around: float = torch.nan) -> Tensor:
    """A view into a longer buffer of NaN, where a stray read spoils the result and a stray write is seen.

    Reproducers quote this function.
    """
    length = offset + value.numel() + sum(size * stride for size, stride in zip(value.shape, strides, strict=True))
    buffer = value.new_full([length + 256], around if value.is_floating_point() else 0)
    distinct = [size if stride else 1 for size, stride in zip(value.shape, strides, strict=True)]
    buffer.as_strided(distinct, strides, offset).copy_(value.detach()[tuple(map(slice, distinct))])
    return buffer.as_strided(value.shape, strides, offset)


def dense_strides(shape: Sequence[int]) -> list[int]:
    return [math.prod(max(1, size) for size in shape[axis + 1 :]) for axis in range(len(shape))]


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

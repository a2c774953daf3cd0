"""Cutting tokens into training sequences."""

from collections.abc import Sequence

import numpy


class Windows:
    """Every run of `context` tokens with the token that follows it. None spans two shards."""

    def __init__(self, shards: Sequence[numpy.ndarray], context: int) -> None:
        self._shards, self._context = shards, context
        counts = [max(0, len(shard) - 1) // context for shard in shards]
        #: The index of each shard's first window, and then the number of all windows.
        self._starts = numpy.cumsum([0, *counts])
        self._orders: dict[tuple[int, int], numpy.ndarray] = {}

    def __len__(self) -> int:
        return int(self._starts[-1])

    def rows(self, indices: Sequence[int]) -> numpy.ndarray:
        rows = numpy.empty((len(indices), self._context + 1), numpy.int64)
        shards = self._starts.searchsorted(indices, "right") - 1
        for row, index, shard in zip(rows, indices, shards, strict=True):
            start = (index - self._starts[shard]) * self._context
            row[:] = self._shards[shard][start : start + self._context + 1]
        return rows

    def shuffled(self, seed: int, first: int, count: int) -> numpy.ndarray:
        """Rows of an endless stream that holds each window once an epoch. It depends on nothing read before."""
        indices = []
        for position in range(first, first + count):
            epoch, place = divmod(position, len(self))
            indices.append(self._order(seed, epoch)[place])
        return self.rows(indices)

    def _order(self, seed: int, epoch: int) -> numpy.ndarray:
        """Only the latest epoch's order is kept."""
        if (seed, epoch) not in self._orders:
            self._orders = {(seed, epoch): numpy.random.default_rng([seed, epoch]).permutation(len(self))}
        return self._orders[seed, epoch]

"""Cutting tokens into training sequences."""

from collections.abc import Sequence

import numpy


class Windows:
    """Every run of `context` tokens with the token that follows it. None spans two shards."""

    def __init__(self, shards: Sequence[numpy.ndarray], context: int) -> None:
        self._shards, self._context = shards, context
        self._starts = numpy.cumsum([0, *(max(0, len(shard) - 1) // context for shard in shards)])
        self._order: tuple[tuple[int, int], numpy.ndarray] | None = None

    def __len__(self) -> int:
        return int(self._starts[-1])

    def rows(self, indices: Sequence[int]) -> numpy.ndarray:
        rows = numpy.empty((len(indices), self._context + 1), numpy.int64)
        for row, index, shard in zip(rows, indices, self._starts.searchsorted(indices, "right") - 1, strict=True):
            start = (index - self._starts[shard]) * self._context
            row[:] = self._shards[shard][start : start + self._context + 1]
        return rows

    def shuffled(self, seed: int, first: int, count: int) -> numpy.ndarray:
        """Rows of an endless stream that holds each window once an epoch. It depends on nothing read before."""
        indices = []
        for position in range(first, first + count):
            epoch, place = divmod(position, len(self))
            if not self._order or self._order[0] != (seed, epoch):
                self._order = (seed, epoch), numpy.random.default_rng([seed, epoch]).permutation(len(self))
            indices.append(self._order[1][place])
        return self.rows(indices)

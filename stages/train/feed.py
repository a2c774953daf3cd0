"""One arm's batches: from the corpus, or from the job's own source in a producer process."""

import zlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy
import torch
from torch.utils.data import DataLoader, IterableDataset

from jobrunner.api import Failed
from jobrunner.sdk import refs

from ..workload.learner import Batch
from .corpus import Corpus
from .settings import Params

_QUEUED_BATCHES = 4
Arrays = tuple[numpy.ndarray, numpy.ndarray]


class _Source(IterableDataset[Arrays]):
    def __init__(self, params: Params, seed: int) -> None:
        self._params, self._seed = params, seed

    def __iter__(self) -> Iterator[Arrays]:
        assert self._params.batches
        factory = refs.load(self._params.batches)
        for batch in factory(batch=self._params.batch, context=self._params.context, seed=self._seed):
            if not isinstance(batch, tuple | list) or len(batch) != 2:
                raise TypeError(f"it must yield (inputs, targets), not a {type(batch).__name__}")
            # Copied, as the source may reuse its buffer; as arrays, which need no /dev/shm.
            yield numpy.asarray(batch[0]).copy(), numpy.asarray(batch[1]).copy()


def source_failure(error: BaseException) -> str:
    """Only the last line: the DataLoader puts the producer's whole traceback in its message."""
    last_line = str(error).strip().rpartition("\n")[2]
    return f"the batch source crashed: {last_line or type(error).__name__}"


class Feed:
    """Make it before CUDA is touched: it may fork. `waiting(True)` is called before each wait for the producer."""

    def __init__(self, params: Params, corpus: Corpus, seed: int, device: str, waiting: Callable[[bool], None]) -> None:
        self._params, self._corpus, self._seed, self._device, self._waiting = params, corpus, seed, device, waiting
        #: Of every training batch so far, to prove that arms saw the same ones.
        self.checksum = 0
        self._taken = 0
        self._produced: Iterator[Any] = iter(())
        if params.batches:
            loader = DataLoader(
                _Source(params, seed),
                batch_size=None,
                collate_fn=tuple,
                num_workers=1,
                prefetch_factor=_QUEUED_BATCHES,
                multiprocessing_context="fork",
                generator=torch.Generator().manual_seed(seed),  # seeds the producer's torch, NumPy and random
            )
            self._produced = iter(loader)
        self._tuning, self._held_out = self._hold_out()

    def _hold_out(self) -> tuple[list[Arrays], list[Arrays]]:
        """The batches that choose a rate, and those that judge. A sweep takes the first half for its choice."""
        batch, rows = self._params.batch, max(1, self._params.val_tokens // self._params.context)
        windows, has_sweep = self._corpus.held_out, self._params.has_sweep
        count = max(2 if has_sweep else 1, min(rows, len(windows)) if windows else rows // batch)
        middle = count // 2 if has_sweep else 0

        def batches(start: int, end: int) -> list[Arrays]:
            if not windows:
                return [self._produce() for _ in range(start, end)]
            parts = [range(first, min(first + batch, end)) for first in range(start, end, batch)]
            return [_inputs_and_targets(windows.rows(indices)) for indices in parts]

        return batches(0, middle), batches(middle, count)

    def _produce(self) -> Arrays:
        self._waiting(True)
        try:
            arrays = next(self._produced)
        except StopIteration:
            raise Failed(f"the batch source ended early, after {self._taken:,} batches") from None
        except Exception as error:
            raise Failed(source_failure(error)) from error
        self._waiting(False)
        self._taken += 1
        return arrays

    def _on_device(self, arrays: Arrays) -> Batch:
        inputs, targets = map(torch.from_numpy, arrays)
        if self._device == "cpu":
            return inputs, targets
        return inputs.pin_memory().cuda(non_blocking=True), targets.pin_memory().cuda(non_blocking=True)

    def tuning(self) -> Iterator[Batch]:
        return map(self._on_device, self._tuning)

    def held_out(self) -> Iterator[Batch]:
        return map(self._on_device, self._held_out)

    def arrays(self, step: int) -> list[Arrays]:
        """The micro-batches of a step. Ask for each step once, in order."""
        count, batch = self._params.accumulate, self._params.batch
        if windows := self._corpus.training:
            rows = windows.shuffled(self._seed, (step - 1) * count * batch, count * batch)
            found = [_inputs_and_targets(part) for part in numpy.split(rows, count)]
        else:
            found = [self._produce() for _ in range(count)]
        for inputs, targets in found:
            self.checksum = zlib.crc32(targets.data, zlib.crc32(inputs.data, self.checksum))
        return found

    def batches(self, step: int) -> list[Batch]:
        return [self._on_device(arrays) for arrays in self.arrays(step)]


def _inputs_and_targets(rows: numpy.ndarray) -> Arrays:
    return rows[:, :-1].copy(), rows[:, 1:].copy()

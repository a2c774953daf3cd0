"""Timing work where it runs: by device events on a GPU, which is well behind its host, and by the clock on a CPU."""

import time
from itertools import pairwise

import torch


class Stopwatch:
    """Starts when it is made. Ending a lap never makes the host wait for the GPU."""

    def __init__(self, device: str) -> None:
        self._on_gpu = device == "cuda"
        self._events: list[torch.cuda.Event] = []
        self._seconds: list[float] = []
        self.lap()

    def lap(self) -> None:
        if self._on_gpu:
            event = torch.cuda.Event(enable_timing=True)
            torch.cuda.current_stream().record_event(event)
            self._events.append(event)
        else:
            self._seconds.append(time.perf_counter())

    def milliseconds(self) -> list[float]:
        """How long each lap took. Waits until the GPU has finished the last one."""
        if self._on_gpu:
            self._events[-1].synchronize()
            return [start.elapsed_time(end) for start, end in pairwise(self._events)]
        return [1000 * (end - start) for start, end in pairwise(self._seconds)]

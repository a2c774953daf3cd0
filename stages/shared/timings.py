"""Reporting timings so that `compare` can tell them from a machine's own changes of pace. No torch here.

A rented core may run half again as slowly for seconds on end, with samples as steady as ever.
So a fixed piece of work, the yardstick, is timed beside each sample.
"""

import statistics
import time
from collections.abc import Sequence

from jobrunner.sdk.events import emit

# On rented cores, two runs of the same code differ by over a third even when their yardsticks agree.
_TOLERANCES = {"cuda": "10%", "cpu": "50%"}


def yardstick() -> float:
    """In milliseconds. Stored results are compared by it, so the work must never change."""
    began = time.perf_counter()
    sorted(map(str, range(4000)))
    return 1000 * (time.perf_counter() - began)


def report(name: str, milliseconds: float, samples: Sequence[float], yardsticks: Sequence[float], device: str) -> None:
    emit(
        "metric",
        name=name,
        value=milliseconds,
        unit="ms",
        better="lower",
        tolerance=_TOLERANCES[device],
        timing=True,
        samples=list(samples),
        yardstick_ms=statistics.median(yardsticks),
    )

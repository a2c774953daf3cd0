"""Judgements and reports that both stages make. No torch here."""

import statistics
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, TypeVar

from jobrunner.api import Context

from ..shared import timings

_Item = TypeVar("_Item")
#: A step, and the bytes allocated after it.
Reading = tuple[int, int]
_QUARTERS = 4
_LEAK_BYTES_PER_STEP = 1024
_TIMING_SAMPLES = 30


def thinned(items: Sequence[_Item], most: int) -> list[_Item]:
    """Evenly spaced, with the first and the last."""
    if len(items) <= most:
        return list(items)
    return [items[round(index * (len(items) - 1) / (most - 1))] for index in range(most)]


def leak_rate(readings: Sequence[Reading]) -> float | None:
    """Bytes lost per step; None if there are too few readings. A leak may begin late, so the tail is judged too."""
    if len(readings) < _QUARTERS:
        return None
    rates = [_growth(readings)]
    for length in (len(readings) // 2, len(readings) // 4):
        if length >= 2 * _QUARTERS:
            rates.append(_growth(readings[-length:]))
    return max(rates)


def _growth(readings: Sequence[Reading]) -> float:
    """Split the readings into quarters. It is a leak if each quarter's minimum is above the last.

    A cache that fills once, or a spike, does not do that.
    """
    edges = [len(readings) * quarter // _QUARTERS for quarter in range(_QUARTERS + 1)]
    minima = [min(readings[start:end], key=lambda reading: reading[1]) for start, end in pairwise(edges)]
    steps, sizes = zip(*minima, strict=True)
    if all(later > earlier for earlier, later in pairwise(sizes)):
        return (sizes[-1] - sizes[0]) / (steps[-1] - steps[0])
    return 0.0


def check_leak(ctx: Context, name: str, readings_by_process: Sequence[Sequence[Reading]]) -> None:
    rates = [rate for rate in map(leak_rate, readings_by_process) if rate is not None]
    if not rates:
        ctx.check(f"{name}.no_leak", True, "too few steps to tell", unjudged=True)
    elif max(rates) > _LEAK_BYTES_PER_STEP:
        ctx.check(f"{name}.no_leak", False, f"memory leak: tensors grow by {max(rates):,.0f} bytes a step")
    else:
        ctx.check(f"{name}.no_leak", True, "memory between steps does not keep growing")


def report_step_time(name: str, milliseconds: Sequence[float], yardsticks: Sequence[float], device: str) -> None:
    if milliseconds:
        samples = thinned(milliseconds, _TIMING_SAMPLES)
        timings.report(f"{name}.step_ms", statistics.median(milliseconds), samples, yardsticks, device)


def report_compilation(ctx: Context, name: str, figures: dict[str, Any]) -> None:
    ctx.metric(f"{name}.graphs", figures["graphs"])
    for count in ("graph_breaks", "recompiles"):
        ctx.metric(f"{name}.{count}", figures[count], better="lower", tolerance=0)
    ctx.metric(f"{name}.compile_secs", figures["seconds"], unit="s", better="lower", timing=True)
    ctx.info(f"{name}.dynamo", figures["counters"])

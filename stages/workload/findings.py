"""Judgements and reports that both stages make. No torch here."""

import statistics
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, TypeVar

from jobrunner.api import Context

from ..shared import timings

_Item = TypeVar("_Item")
_LEAK_SPANS = 4
_LEAK_BYTES_PER_STEP = 1024
_TIMING_SAMPLES = 30


def thinned(items: Sequence[_Item], most: int) -> list[_Item]:
    """Evenly spaced, with the first and the last."""
    if len(items) <= most:
        return list(items)
    return [items[round(index * (len(items) - 1) / (most - 1))] for index in range(most)]


def leak_rate(readings: Sequence[tuple[int, int]]) -> float | None:
    """Bytes lost per step, from (step, bytes) pairs; None if there are too few. A leak may begin late."""
    if (count := len(readings)) < _LEAK_SPANS:
        return None
    tails = [readings[-length:] for length in (count // 2, count // 4) if length >= 2 * _LEAK_SPANS]
    return max(map(_growth, [readings, *tails]))


def _growth(readings: Sequence[tuple[int, int]]) -> float:
    """A leak raises the floor of each quarter of the readings. A cache that fills once, or a spike, does not."""
    count = len(readings)
    spans = (readings[count * part // _LEAK_SPANS : count * (part + 1) // _LEAK_SPANS] for part in range(_LEAK_SPANS))
    floors = [min(span, key=lambda reading: reading[1]) for span in spans]
    if not all(later[1] > earlier[1] for earlier, later in pairwise(floors)):
        return 0.0
    return (floors[-1][1] - floors[0][1]) / (floors[-1][0] - floors[0][0])


def check_leak(ctx: Context, name: str, runs: Sequence[Sequence[tuple[int, int]]]) -> None:
    if not (rates := [rate for readings in runs if (rate := leak_rate(readings)) is not None]):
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

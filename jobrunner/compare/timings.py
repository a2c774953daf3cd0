"""Whether a timing's move is the code's doing, or could be the machine's."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from ..records.metrics import Metric
from ..records.results import Record
from .ranks import chance_of_exceeding

DEFAULT_TOLERANCE = "5%"
_LEAST_SAMPLES = 5
_SIGNIFICANCE = 0.01
_TIME_UNITS = ("s", "ms", "us", "µs", "ns")
_WIDEST_SPREAD = 1.5
_BUSY_SHARE = 0.25
_SAME_WORK = 0.01


class Trust(NamedTuple):
    """`noise`: the samples do not clearly differ. `doubtful`: something else than the code could explain the move."""

    level: Literal["real", "noise", "doubtful"]
    why: str = ""


def is_timing(metric: Metric) -> bool:
    return metric.timing or metric.unit in _TIME_UNITS or is_rate(metric)


def is_rate(metric: Metric) -> bool:
    return (metric.unit or "").endswith("/s")


def inverse_of(name: str, base: Record, new: Record) -> str | None:
    """The time that the rate `name` was worked out from: a sibling whose product with it is the same in both runs."""
    rate_before, rate_after = base.metrics[name], new.metrics[name]
    if not (is_rate(rate_after) or (is_timing(rate_after) and name.endswith("_per_s"))):
        return None
    for other, after in new.metrics.items():
        before = base.metrics.get(other)
        if other == name or other.rpartition(".")[0] != name.rpartition(".")[0] or before is None:
            continue
        is_a_time = is_timing(after) and not is_rate(after) and not other.endswith("_per_s")
        if not is_a_time or len(after.samples) < len(rate_after.samples):
            continue
        if math.isclose(before.value * rate_before.value, after.value * rate_after.value, rel_tol=_SAME_WORK):
            return other
    return None


def was_busy(record: Record) -> bool:
    """A short timing can be steady by luck while its neighbours show the machine's load."""
    sampled = [
        metric.samples
        for metric in record.metrics.values()
        if is_timing(metric) and len(metric.samples) >= _LEAST_SAMPLES
    ]
    return bool(sampled) and sum(map(_is_scattered, sampled)) >= _BUSY_SHARE * len(sampled)


def trust(slower: Metric, faster: Metric, allowed: float, *, slower_run_was_busy: bool) -> Trust:
    """`allowed` is the tolerance, in the metric's unit."""
    if min(len(slower.samples), len(faster.samples)) < _LEAST_SAMPLES:
        return Trust("doubtful", f"a timing needs {_LEAST_SAMPLES} samples in each run")
    # A busy machine slows a whole run, which the test would take for the code's doing. It also scatters the samples.
    if slower_run_was_busy or _is_scattered(slower.samples):
        return Trust("doubtful", "the slower run's timings are too scattered to trust")

    smaller, larger = sorted((slower, faster), key=lambda metric: metric.value)
    if chance_of_exceeding(larger.samples, [sample + allowed for sample in smaller.samples]) >= _SIGNIFICANCE:
        return Trust("noise")
    pace = 1.0
    if slower.yardstick_ms and faster.yardstick_ms:
        pace = max(1.0, slower.yardstick_ms / faster.yardstick_ms)
    chance = chance_of_exceeding(larger.samples, [sample * pace + allowed for sample in smaller.samples])
    if chance >= _SIGNIFICANCE:
        return Trust("doubtful", f"in the slower run, the machine itself was {pace - 1:.0%} slower")
    return Trust("real", f"p = {chance:.1g}")


def _is_scattered(samples: Sequence[float]) -> bool:
    outliers = max(1, len(samples) // 10)
    ordered = sorted(samples)
    return ordered[-1 - outliers] > _WIDEST_SPREAD * ordered[outliers]

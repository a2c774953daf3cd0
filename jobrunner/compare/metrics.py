"""Whether a metric's move matters."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..base.text import number, quantity
from ..records.results import Metric, Record
from ..run.verdict import out_of_bounds
from .conditions import same_hardware
from .model import ABSENT, Change, Effect
from .ranks import chance_of_exceeding

LEAST_SAMPLES = 5
SIGNIFICANCE = 0.01
TIMING_TOLERANCE = "5%"
_TIME_UNITS = ("s", "ms", "us", "µs", "ns")
_WIDEST_SPREAD = 1.5
_BUSY_SHARE = 0.25
_ROUNDING = 1e-9


class _Clocks(NamedTuple):
    """How far a stage's timings can be trusted."""

    same_hardware: bool
    base_was_busy: bool
    new_was_busy: bool


def changes(stage: str, base: Record, new: Record) -> Iterator[Change]:
    clocks = _Clocks(same_hardware(base, new), _was_busy(base), _was_busy(new))
    for name in {**new.metrics, **base.metrics}:
        before, after = base.metrics.get(name), new.metrics.get(name)
        if judged := _judge(before, after, clocks):
            yield Change(judged[0], stage, "metric", name, *_shown(before, after), judged[1])


def is_timing(metric: Metric) -> bool:
    return metric.timing or metric.unit in _TIME_UNITS or (metric.unit or "").endswith("/s")


def _judge(before: Metric | None, after: Metric | None, clocks: _Clocks) -> tuple[Effect, str] | None:
    """None if the metric is unchanged or within its tolerance. The new run's rule is used, else the base's."""
    if before is None or after is None:
        return ("regression", "no longer reported") if after is None else ("changed", "")
    if not (math.isfinite(before.value) and math.isfinite(after.value)):
        return _judge_not_finite(before.value, after.value)
    if before.unit and after.unit and before.unit != after.unit:
        return "not compared", "the units differ"
    timing = is_timing(before) or is_timing(after)
    if timing and not clocks.same_hardware:
        return "not compared", "timings from different hardware are not comparable"
    broken = out_of_bounds(after.value, after.min, after.max)
    if broken and not timing and not out_of_bounds(before.value, after.min, after.max):
        return "regression", broken

    tolerances = (after.tolerance, before.tolerance, TIMING_TOLERANCE if timing else 0.0)
    tolerance = next(each for each in tolerances if each is not None)
    allowed = abs(before.value) * float(tolerance.removesuffix("%")) / 100 if isinstance(tolerance, str) else tolerance
    if abs(after.value - before.value) <= allowed * (1 + _ROUNDING):
        return None
    move, better = _move(before.value, after.value), after.better or before.better
    if better is None:
        return "changed", move
    rose = after.value > before.value
    effect: Effect = "better" if rose == (better == "higher") else "regression"
    why = f"{move}; {better} is better, tolerance {tolerance if isinstance(tolerance, str) else number(tolerance)}"
    if not timing:
        return effect, why
    if min(len(before.samples), len(after.samples)) < LEAST_SAMPLES:
        return "not compared", f"{move}; a timing needs {LEAST_SAMPLES} samples in each run"
    # A busy machine slows a whole run, which the test would take for the code's doing. It also scatters the samples.
    slower, faster = (after, before) if effect == "regression" else (before, after)
    was_busy = clocks.new_was_busy if effect == "regression" else clocks.base_was_busy
    if was_busy or _is_scattered(slower.samples):
        return "not compared", f"{move}; the slower run's timings are too scattered to trust"
    larger, smaller = (after.samples, before.samples) if rose else (before.samples, after.samples)
    if chance_of_exceeding(larger, [sample + allowed for sample in smaller]) >= SIGNIFICANCE:
        return None
    drift = max(1.0, slower.yardstick_ms / faster.yardstick_ms) if slower.yardstick_ms and faster.yardstick_ms else 1.0
    chance = chance_of_exceeding(larger, [sample * drift + allowed for sample in smaller])
    if chance >= SIGNIFICANCE:
        return "not compared", f"{move}; in the slower run, the machine itself was {drift - 1:.0%} slower"
    return effect, f"{why}, p = {chance:.1g}"


def _was_busy(record: Record) -> bool:
    """A short timing can be steady by luck while its neighbours show the machine's load."""
    sampled = [m.samples for m in record.metrics.values() if is_timing(m) and len(m.samples) >= LEAST_SAMPLES]
    return bool(sampled) and sum(map(_is_scattered, sampled)) >= _BUSY_SHARE * len(sampled)


def _is_scattered(samples: Sequence[float]) -> bool:
    outliers = max(1, len(samples) // 10)
    ordered = sorted(samples)
    return ordered[-1 - outliers] > _WIDEST_SPREAD * ordered[outliers]


def _judge_not_finite(before: float, after: float) -> tuple[Effect, str] | None:
    if before == after or (math.isnan(before) and math.isnan(after)):
        return None
    if math.isfinite(after):
        return "fixed", "finite again"
    return ("changed", "") if math.isnan(before) else ("regression", "not a finite number")


def _move(before: float, after: float) -> str:
    if before == 0 or (before < 0) != (after < 0):
        return f"{after - before:+.3g}"
    ratio = after / before
    return f"{ratio:.3g} times" if ratio >= 2 or 0 < ratio <= 0.1 else f"{100 * (after - before) / abs(before):+.3g}%"


def digits_apart(*values: float) -> int:
    """Enough significant digits that different values read differently."""
    distinct = {value for value in values if math.isfinite(value)}
    return next((n for n in range(5, 17) if len({number(value, n) for value in distinct}) == len(distinct)), 17)


def _shown(*pair: Metric | None) -> tuple[str, str]:
    digits = digits_apart(*(metric.value for metric in pair if metric))
    before, after = (quantity(metric.value, metric.unit, digits) if metric else ABSENT for metric in pair)
    return before, after

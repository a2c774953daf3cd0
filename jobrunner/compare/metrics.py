"""Whether a metric's move matters."""

import math
import re
from collections.abc import Iterator

from ..base.text import number, quantity
from ..known.entries import GROWTH
from ..records.bounds import out_of_bounds
from ..records.metrics import Metric
from ..records.results import Record
from . import timings
from .conditions import same_hardware
from .model import ABSENT, Change, Effect

_ROUNDING = 1e-9
_FIRST_CALL_ERROR = re.compile(r"(?P<kernel>.+)\.(?P<aspect>forward|backward)\.(?P<dtype>\w+)\.error")

#: The effect and its explanation, or None for a metric that is unchanged or within its tolerance.
_Judgement = tuple[Effect, str] | None


def changes(stage: str, base: Record, new: Record) -> Iterator[Change]:
    judge = _Judge(base, new)
    for name in {**new.metrics, **base.metrics}:
        if judgement := judge.metric(name):
            effect, detail = judgement
            yield Change(effect, stage, "metric", name, *_shown(base.metrics.get(name), new.metrics.get(name)), detail)


def tolerance(before: Metric, after: Metric) -> float | str:
    """The new run's, or else the base's."""
    for given in (after.tolerance, before.tolerance):
        if given is not None:
            return given
    return timings.DEFAULT_TOLERANCE if timings.is_timing(before) or timings.is_timing(after) else 0.0


def allowed_move(before: Metric, after: Metric) -> float:
    """The tolerance in the metric's own unit."""
    return _allowed(before.value, tolerance(before, after))


def _allowed(value: float, rule: float | str) -> float:
    return abs(value) * float(rule.removesuffix("%")) / 100 if isinstance(rule, str) else rule


def is_within(before: float, after: float, rule: float | str) -> bool:
    """`rule` is a tolerance."""
    return math.isfinite(before) and abs(after - before) <= _allowed(before, rule) * (1 + _ROUNDING)


def are_equal(before: float, after: float) -> bool:
    return before == after or (math.isnan(before) and math.isnan(after))


class _Judge:
    """Of the metrics of one stage in two runs."""

    def __init__(self, base: Record, new: Record) -> None:
        self.base, self.new = base, new
        self.same_hardware = same_hardware(base, new)
        self.base_was_busy, self.new_was_busy = timings.was_busy(base), timings.was_busy(new)

    def metric(self, name: str) -> _Judgement:
        before, after = self.base.metrics.get(name), self.new.metrics.get(name)
        if _is_error_of_failing_call(name, self.base) and _is_error_of_failing_call(name, self.new):
            return None  # it is judged as a failing case
        if after is None:
            return "regression", "no longer reported"
        broken = out_of_bounds(after.value, after.min, after.max) if (after.min, after.max) != (None, None) else None
        if before is None:
            return ("newly judged failure", broken) if broken else ("changed", "")
        if not (math.isfinite(before.value) and math.isfinite(after.value)):
            return _judge_not_finite(before.value, after.value)
        if before.unit and after.unit and before.unit != after.unit:
            return "not compared", "the units differ"
        if timings.is_timing(before) or timings.is_timing(after):
            return self._timing(name, before, after)
        if broken and _excess(after.value, after) > GROWTH * _excess(before.value, after):
            return "regression", broken
        return _by_direction(before, after)

    def _timing(self, name: str, before: Metric, after: Metric) -> _Judgement:
        if not self.same_hardware:
            return "not compared", "timings from different hardware are not comparable"
        judgement = _by_direction(before, after)
        if judgement is None:
            return None
        trust = self._trust(timings.inverse_of(name, self.base, self.new) or name)
        if trust.level == "noise":
            return None
        if trust.level == "doubtful":
            return "not compared", f"{_move(before.value, after.value)}; {trust.why}"
        effect, why = judgement
        return effect, f"{why}, {trust.why}"

    def _trust(self, name: str) -> timings.Trust:
        before, after = self.base.metrics[name], self.new.metrics[name]
        if _by_direction(before, after) is None:
            return timings.Trust("noise")
        faster_is = after.better or before.better or ("higher" if timings.is_rate(after) else "lower")
        allowed = allowed_move(before, after)
        if (after.value > before.value) == (faster_is == "higher"):
            return timings.trust(before, after, allowed, slower_run_was_busy=self.base_was_busy)
        return timings.trust(after, before, allowed, slower_run_was_busy=self.new_was_busy)


def is_first_call_error(metric: str) -> bool:
    """Of a checker's metric. It measures rounding, or else a failing case."""
    return _FIRST_CALL_ERROR.fullmatch(metric) is not None


def _is_error_of_failing_call(metric: str, record: Record) -> bool:
    """`equivalence` reports the error of each first call as a metric too."""
    named = _FIRST_CALL_ERROR.fullmatch(metric) if record.uses == "equivalence" else None
    check = record.checks.get(f"{named['aspect']}/{named['kernel']}/cold/{named['dtype']}") if named else None
    return check is not None and not check.ok


def _excess(value: float, bounded: Metric) -> float:
    """How far the value lies outside the bounds."""
    below = 0 if bounded.min is None else bounded.min - value
    above = 0 if bounded.max is None else value - bounded.max
    return max(0, below, above)


def _by_direction(before: Metric, after: Metric) -> _Judgement:
    if is_within(before.value, after.value, tolerance(before, after)):
        return None
    move, better = _move(before.value, after.value), after.better or before.better
    if better is None:
        return "changed", move
    rule = tolerance(before, after)
    why = f"{move}; {better} is better, tolerance {rule if isinstance(rule, str) else number(rule)}"
    improved = (after.value > before.value) == (better == "higher")
    return ("better" if improved else "regression"), why


def _judge_not_finite(before: float, after: float) -> _Judgement:
    if are_equal(before, after):
        return None
    if math.isfinite(after):
        return "fixed", "finite again"
    if math.isnan(before):
        return "changed", ""
    return "regression", "not a finite number"


def _move(before: float, after: float) -> str:
    if before == 0 or (before < 0) != (after < 0):
        return f"{after - before:+.3g}"
    ratio = after / before
    if ratio >= 2 or 0 < ratio <= 0.1:
        return f"{ratio:.3g} times"
    return f"{100 * (after - before) / abs(before):+.3g}%"


def _shown(*pair: Metric | None) -> tuple[str, str]:
    digits = _digits_apart({metric.value for metric in pair if metric and math.isfinite(metric.value)})
    before, after = (quantity(metric.value, metric.unit, digits) if metric else ABSENT for metric in pair)
    return before, after


def told_apart(before: float, after: float, unit: str | None) -> tuple[str, str]:
    return _shown(Metric(value=before, unit=unit), Metric(value=after, unit=unit))


def _digits_apart(values: set[float]) -> int:
    """Enough significant digits that different values read differently."""
    for digits in range(5, 17):
        if len({number(value, digits) for value in values}) == len(values):
            return digits
    return 17

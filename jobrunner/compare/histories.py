"""Whether a stage's metrics took the same values in two runs, from the first report to the last."""

import math
from collections.abc import Iterator, Sequence

from ..base.text import count
from ..job.spec import BUILTINS
from ..records.metrics import Metric
from ..records.results import CHECKER_STAGES, Record
from . import metrics, timings
from .model import Drift, NumbersState

_Finding = tuple[NumbersState, float | None, str]


def of_stage(stage: str, base: Record, new: Record) -> Iterator[Drift]:
    for name in {**new.metrics, **base.metrics}:
        before, after = base.metrics.get(name), new.metrics.get(name)
        if all(_should_repeat(metric, record) for metric, record in ((before, base), (after, new)) if metric):
            state, size, detail = between(before, after)
            yield Drift(stage, name, state, {}, size, detail, is_metric=True)


def _should_repeat(metric: Metric, record: Record) -> bool:
    """A built-in stage gives a tolerance to those figures that it expects again, unless it has sketches for that."""
    if timings.is_timing(metric) or record.uses in CHECKER_STAGES:
        return False
    return record.uses not in BUILTINS or metric.tolerance is not None


def between(before: Metric | None, after: Metric | None) -> _Finding:
    if before is None or after is None:
        return "not comparable", None, "in one run only"
    if before.unit and after.unit and before.unit != after.unit:
        return "not comparable", None, "the units differ"
    if before.reports is None or after.reports is None:
        found = _side_by_side(_last(before), _last(after), before, after)
        if found[0] != "changed" and (before.history or after.history):
            return "not comparable", None, "one run kept only the last value"
        return found
    try:
        return _of_histories(before, after)
    except ValueError as error:
        return "changed", None, f"its values are damaged in one run: {error}"


def _of_histories(before: Metric, after: Metric) -> _Finding:
    old, new = (metric.history.values() if metric.history else _last(metric) for metric in (before, after))
    old_count, new_count = (
        metric.history.count if metric.history else len(_last(metric)) for metric in (before, after)
    )
    if old_count != new_count:
        return "changed", None, f"{count(old_count, 'value')}, and now {new_count:,}"
    kept = min(len(old), len(new))
    found = _side_by_side(old[:kept], new[:kept], before, after)
    if found[0] == "changed":
        return found
    if kept < new_count and not (before.history and after.history and before.history.digest == after.history.digest):
        return "changed", None, f"only {kept:,} of its {new_count:,} values were kept, and the others may be far apart"
    last = _side_by_side([before.value], [after.value], before, after)  # with samples, it is not among the values
    return found if last[0] == "identical" else last


def _last(metric: Metric) -> Sequence[float]:
    return metric.samples or [metric.value]


def _side_by_side(old: Sequence[float], new: Sequence[float], before: Metric, after: Metric) -> _Finding:
    if len(old) != len(new):
        return "changed", None, f"{count(len(old), 'value')}, and now {len(new):,}"
    tolerance = metrics.tolerance(before, after)
    moved = [at for at, (a, b) in enumerate(zip(old, new, strict=True)) if not metrics.are_equal(a, b)]
    changed = [at for at in moved if not metrics.is_within(old[at], new[at], tolerance)]
    if not changed:
        return ("within tolerance" if moved else "identical"), None, ""
    size = max(_relative(old[at], new[at]) for at in changed)
    first = changed[0]
    move = " → ".join(metrics.told_apart(old[first], new[first], unit=after.unit))
    if len(new) == 1:
        return "changed", size, move
    return "changed", size, f"{len(changed):,} of {len(new):,} values, first at value {first + 1:,}: {move}"


def _relative(old: float, new: float) -> float:
    is_measurable = math.isfinite(old) and math.isfinite(new) and old != 0
    return abs(new - old) / abs(old) if is_measurable else math.inf

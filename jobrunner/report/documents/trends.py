"""Charts of what moved from run to run. What stayed flat is not drawn."""

import math
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from ...base.text import count, size_unit
from ...compare import Run, Series, metrics
from ...compare.timings import is_timing
from ...records.metrics import Chart, Metric
from ...records.results import Record
from ..blocks import Block, Paragraph, Span
from . import charts

_MOST_FIGURES = 12
# A smaller move would be drawn as a flat line. These are shares of a metric's value, of its tolerance, and of a
# chart's height.
_VISIBLE_MOVE = 0.001
_VISIBLE_BESIDE_TOLERANCE = 0.2
_VISIBLE_IN_A_CURVE = 0.02
_Points = list[tuple[float, float]]


class _Moved(NamedTuple):
    stage: str
    title: str
    chart: Chart
    source: str
    ticks: Sequence[str] = ()


def figures(series: Series) -> Iterator[Block]:
    """Regressions first. Then the stages take turns, so that one with many metrics cannot crowd out loss or memory."""
    runs = series.runs
    judged = {
        (change.stage, change.name): change.effect
        for effect in ("changed", "better", "fixed", "regression")
        for comparison in series.comparisons
        for change in comparison.having(effect)
        if change.kind == "metric"
    }
    regressed: list[_Moved] = []
    others = list(_curves(runs))
    for stage, name in sorted(_metric_names(runs), key=lambda key: (key not in judged, not _is_headline(key[1]))):
        found = [run.results.stages.get(stage, Record()).metrics.get(name) for run in runs]
        if _has_moved(found, effect=judged.get((stage, name))):
            moved = _of_metric(stage, name, found, list(map(_label, runs)))
            (regressed if judged.get((stage, name)) == "regression" else others).append(moved)

    every = [*_taking_turns(regressed), *_taking_turns(others)]
    for moved in every[:_MOST_FIGURES]:
        yield from charts.of_chart(moved.title, moved.chart, moved.source, ticks=moved.ticks)
    if rest := len(every[_MOST_FIGURES:]):
        yield Paragraph(Span(f"Not drawn: {count(rest, 'more figure')} that moved.", "muted"))


def _label(run: Run) -> str:
    return f"{run.label} (narrowed)" if run.results.narrowing else run.label


def _is_headline(name: str) -> bool:
    return name.endswith(("loss", "peak_bytes", ".bytes_per_param"))


def _taking_turns(every: Sequence[_Moved]) -> list[_Moved]:
    by_stage: dict[str, list[_Moved]] = {}
    for moved in every:
        by_stage.setdefault(moved.stage, []).append(moved)
    return [moved for turn in zip_longest(*by_stage.values()) for moved in turn if moved]


def _metric_names(runs: Sequence[Run]) -> list[tuple[str, str]]:
    names = ((stage, name) for run in runs for stage, record in run.results.stages.items() for name in record.metrics)
    return list(dict.fromkeys(names))


def _has_moved(found: Sequence[Metric | None], *, effect: str | None) -> bool:
    """`effect` is the gravest that some comparison gives its change."""
    present = [metric for metric in found if metric]
    first = present[0]
    if len({metric.unit for metric in present} - {None}) > 1 or len({repr(metric.value) for metric in present}) == 1:
        return False
    if effect in ("regression", "fixed", "better"):
        return True
    if effect is None and is_timing(first):
        return False  # its move is noise
    if not math.isfinite(first.value):
        return True
    least = _VISIBLE_BESIDE_TOLERANCE * metrics.allowed_move(first, present[-1])
    return not all(math.isclose(first.value, each.value, rel_tol=_VISIBLE_MOVE, abs_tol=least) for each in present)


def _of_metric(stage: str, name: str, found: Sequence[Metric | None], labels: Sequence[str]) -> _Moved:
    present = [metric for metric in found if metric]
    first, last = present[0], present[-1]
    unit, scale = last.unit or name.rpartition(".")[2], 1
    if last.unit == "B":
        unit, scale = size_unit(max((metric.value for metric in present if math.isfinite(metric.value)), default=0))
    lines: dict[str, _Points] = {"": [(index, metric.value / scale) for index, metric in enumerate(found) if metric]}
    allowed = metrics.allowed_move(first, last)
    if last.better and 0 < allowed < math.inf:
        limit = (first.value + allowed if last.better == "lower" else first.value - allowed) / scale
        lines[f"{charts.TOLERANCE} against {labels[found.index(first)]}"] = [(0, limit), (len(found) - 1, limit)]
    chart = Chart(y_label=unit, lines=lines)
    if charts.spans_decades(chart):
        chart.log = "y"
    return _Moved(stage, name, chart, f"{stage}, {last.better} is better" if last.better else stage, labels)


def _curves(runs: Sequence[Run]) -> Iterator[_Moved]:
    """A figure for each line of a stage's chart that differs between runs, with every run's version of it."""
    versions: dict[tuple[str, str, str], dict[str, _Points]] = {}
    latest: dict[tuple[str, str], Chart] = {}
    for run in runs:
        for stage, record in run.results.stages.items():
            for title, chart in record.charts.items():
                latest[stage, title] = chart
                for line, points in chart.lines.items():
                    versions.setdefault((stage, title, line), {})[_label(run)] = points
    for (stage, title, line), by_run in versions.items():
        first, *later = by_run.values()
        chart = latest[stage, title]
        if not line.startswith(charts.TOLERANCE) and any(_curves_differ(first, points, chart) for points in later):
            limits = charts.limits_of(chart, line)
            overlaid = chart.model_copy(update={"lines": by_run | limits})
            yield _Moved(stage, f"{title}: {line}" if line else title, overlaid, stage)


def _curves_differ(first: _Points, second: _Points, chart: Chart) -> bool:
    before, after = _heights(first, chart), _heights(second, chart)
    if before.keys() != after.keys():
        return True
    every = [*before.values(), *after.values()]
    least = _VISIBLE_IN_A_CURVE * (max(every, default=0) - min(every, default=0))
    return any(abs(after[x] - before[x]) > least for x in before)


def _heights(points: _Points, chart: Chart) -> dict[float, float]:
    """Of the points that can be drawn, by x."""
    finite = {x: y for x, y in points if math.isfinite(x) and math.isfinite(y)}
    return {x: math.log(y) for x, y in finite.items() if y > 0} if "y" in chart.log else finite

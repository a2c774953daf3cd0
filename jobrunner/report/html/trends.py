"""Charts of what moved from run to run. What stayed flat is not drawn."""

import math
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple
from xml.etree.ElementTree import Element

from ...base.markup import tag
from ...base.text import count, size_unit
from ...compare import Run, Series, metrics
from ...compare.timings import is_timing
from ...records.results import Chart, Metric, Record
from . import figures

_MOST_FIGURES = 12
_VISIBLE_MOVE = 0.001
_VISIBLE_CURVE_MOVE = 0.005
_Points = list[tuple[float, float]]


class _Moved(NamedTuple):
    stage: str
    title: str
    chart: Chart
    source: str
    ticks: Sequence[str] = ()


def draw(series: Series) -> list[Element]:
    """Regressions first. Then the stages take turns, so that one with many metrics cannot crowd out loss or memory."""
    runs = series.runs
    judged = {
        (change.stage, change.name): change.effect
        for effect in ("changed", "better", "fixed", "regression")
        for comparison in series.comparisons
        for change in comparison.having(effect)
        if change.kind == "metric"
    }
    regressed, others = [], list(_curves(runs))
    for stage, name in sorted(_metric_names(runs), key=lambda key: (key not in judged, not _is_headline(key[1]))):
        found = [run.results.stages.get(stage, Record()).metrics.get(name) for run in runs]
        if _has_moved(found, is_judged=(stage, name) in judged):
            moved = _of_metric(stage, name, found, [run.label for run in runs])
            (regressed if judged.get((stage, name)) == "regression" else others).append(moved)

    every = [*_taking_turns(regressed), *_taking_turns(others)]
    drawn = [
        figure
        for moved in every[:_MOST_FIGURES]
        for figure in figures.of_chart(moved.title, moved.chart, moved.source, ticks=moved.ticks)
    ]
    parts = [tag("div.figure-grid", drawn)] if drawn else []
    if rest := len(every[_MOST_FIGURES:]):
        parts.append(tag("p.muted", f"Not drawn: {count(rest, 'more figure')} that moved."))
    return parts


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


def _has_moved(found: Sequence[Metric | None], *, is_judged: bool) -> bool:
    """`is_judged`: some comparison lists its change. A timing's other moves are noise."""
    present = [metric for metric in found if metric]
    if len({metric.unit for metric in present} - {None}) > 1:
        return False
    if is_judged:
        return len({repr(metric.value) for metric in present}) > 1
    first = present[0]
    return not is_timing(first) and any(_differ(first.value, metric.value, _VISIBLE_MOVE) for metric in present)


def _differ(first: float, second: float, share: float) -> bool:
    both_nan = math.isnan(first) and math.isnan(second)
    return not both_nan and not math.isclose(first, second, rel_tol=share)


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
        lines[f"{figures.TOLERANCE} against {labels[found.index(first)]}"] = [(0, limit), (len(found) - 1, limit)]
    chart = Chart(y_label=unit, lines=lines)
    if figures.spans_decades(chart):
        chart.log = "y"
    return _Moved(stage, name, chart, f"{stage}, {last.better} is better" if last.better else stage, labels)


def _curves(runs: Sequence[Run]) -> Iterator[_Moved]:
    """A figure for each line of a stage's chart that differs between runs, with every run's version of it."""
    versions: dict[tuple[str, str, str], dict[str, _Points]] = {}
    charts: dict[tuple[str, str], Chart] = {}
    for run in runs:
        for stage, record in run.results.stages.items():
            for title, chart in record.charts.items():
                charts[stage, title] = chart
                for line, points in chart.lines.items():
                    versions.setdefault((stage, title, line), {})[run.label] = points
    for (stage, title, line), by_run in versions.items():
        first, *later = by_run.values()
        if not line.startswith(figures.TOLERANCE) and any(_curves_differ(first, points) for points in later):
            chart = charts[stage, title]
            limits = {name: points for name, points in chart.lines.items() if name.startswith(figures.TOLERANCE)}
            overlaid = chart.model_copy(update={"lines": by_run | limits})
            yield _Moved(stage, f"{title}: {line}" if line else title, overlaid, stage)


def _curves_differ(first: _Points, second: _Points) -> bool:
    heights = dict(first)
    shared = [(heights[x], y) for x, y in second if x in heights]
    return len(first) != len(second) or any(_differ(old, new, _VISIBLE_CURVE_MOVE) for old, new in shared)

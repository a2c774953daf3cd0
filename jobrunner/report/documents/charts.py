"""A stage's charts as figures, in which each line is shown against its own limit."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

from ...base.text import number
from ...records.metrics import Chart
from ...records.results import Record
from ..blocks import Facts, Figure, Lines
from . import arms, memory

#: A line whose name starts so is a limit. `tolerance of NAME` is that of one line, and any other that of all.
TOLERANCE = "tolerance"
_DWARFED = 2.5
_LOG_SPAN = 100
_LISTED_POINTS, _LISTED_LINES = 8, 12

_Points = list[tuple[float, float]]


def of_stage(name: str, record: Record) -> Iterator[Figure]:
    source = f"{name}, stale" if record.stale else name
    yield from memory.figures(record, source)
    notes = [arms.explained(record)] if record.uses == "train" else []
    for title, chart in record.charts.items():
        for figure in of_chart(title, chart, source):
            figure.notes, notes = notes, []
            yield figure


def of_chart(title: str, whole: Chart, source: str, *, ticks: Sequence[str] = ()) -> Iterator[Figure]:
    """A figure for each limit, and a closer one when a runaway line flattens the others. `ticks` name x = 0, 1, …"""
    for chart in _by_limit(whole):
        limits = [name for name in chart.lines if name.startswith(TOLERANCE)]
        y_range, words = close_up(chart), _in_words(chart, ticks)
        overview = chart.model_copy(update={"log": f"{chart.log}y"}) if y_range and spans_decades(chart) else chart
        yield Figure(title, source, Lines(overview, limits, ticks), words)
        if y_range:
            yield Figure(f"{title}, close up", source, Lines(chart, limits, ticks, y_range), Facts([]))


def limits_of(chart: Chart, line: str) -> dict[str, _Points]:
    """Its own is named as if it were that of all."""
    of_others = {f"{TOLERANCE} of {other}" for other in chart.lines}
    limits = {name: points for name, points in chart.lines.items() if name.startswith(TOLERANCE)}
    found = {name: points for name, points in limits.items() if name not in of_others}
    if own := limits.get(f"{TOLERANCE} of {line}"):
        found[TOLERANCE] = own
    return found


def _by_limit(chart: Chart) -> list[Chart]:
    """The lines that have the same limits share a chart."""
    alike: dict[str, dict[str, _Points]] = {}
    for name in sorted(name for name in chart.lines if not name.startswith(TOLERANCE)):
        limits = limits_of(chart, name)
        alike.setdefault(repr(limits), limits)[name] = chart.lines[name]
    return [chart.model_copy(update={"lines": lines}) for lines in alike.values()] or [chart]


def _in_words(chart: Chart, ticks: Sequence[str]) -> Facts:
    def said(x: float, y: float) -> str:
        return f"{number(y, 4)} at {ticks[int(x)] if ticks else number(x)}"

    rows = []
    for name, points in sorted(chart.lines.items())[:_LISTED_LINES]:
        if len({y for _, y in points}) == 1 < len(points):
            text = f"{number(points[0][1], 4)} throughout"
        elif len(points) <= _LISTED_POINTS:
            text = ", ".join(said(*point) for point in points)
        else:
            text = f"from {said(*points[0])} to {said(*points[-1])}"
        rows.append((name or chart.y_label, text))
    return Facts(rows)


def spans_decades(chart: Chart) -> bool:
    finite = [y for line in chart.lines.values() for _, y in line if math.isfinite(y)]
    return bool(finite) and 0 < min(finite) * _LOG_SPAN < max(finite)


def close_up(chart: Chart) -> tuple[float, float] | None:
    """The range of y that holds the other lines, if some line reaches far above them."""
    measured = [line for name, line in chart.lines.items() if not name.startswith(TOLERANCE)]
    heights = [[y for _, y in line if math.isfinite(y)] for line in measured]
    heights = [values for values in heights if values]
    if "y" in chart.log or not heights or any(len(values) == 1 for values in heights):
        return None
    bottom = min(map(min, heights))
    for top, next_top in pairwise(sorted(map(max, heights))):
        span = top - bottom
        if span > 0 and next_top - bottom > _DWARFED * span:
            return bottom - 0.05 * span, top + 0.1 * span
    return None

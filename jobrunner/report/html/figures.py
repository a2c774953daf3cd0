"""A stage's charts, with their captions and legends."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from xml.etree.ElementTree import Element

from ...base.markup import tag
from ...base.text import count, one_line
from ...records.results import Chart
from .parts import COLOURS

_DASHES = ((), (4, 2), (1, 1.5), (6, 2, 1, 2), (2, 3), (7, 4))
_DWARFED = 2.5
_LOG_SPAN = 100
_MOST_LINES = 28


def of_chart(title: str, chart: Chart, source: str, *, ticks: Sequence[str] = ()) -> Iterator[Element]:
    """A second, closer figure follows when a runaway line flattens the others. `ticks` name x = 0, 1, …"""
    limits, whole = close_up(chart), chart
    if limits and spans_decades(chart):
        whole = chart.model_copy(update={"log": f"{chart.log}y"})
    yield _figure(title, whole, source, ticks, None)
    if limits:
        yield _figure(f"{title}, close up", chart, source, ticks, limits)


def spans_decades(chart: Chart) -> bool:
    finite = [y for line in chart.lines.values() for _, y in line if math.isfinite(y)]
    return bool(finite) and 0 < min(finite) * _LOG_SPAN < max(finite)


def close_up(chart: Chart) -> tuple[float, float] | None:
    finite = [values for line in chart.lines.values() if (values := [y for _, y in line if math.isfinite(y)])]
    if "y" in chart.log or not finite or not all(len(values) > 1 for values in finite):
        return None
    low, tops = min(map(min, finite)), sorted(map(max, finite))
    high = next((top for top, above in pairwise(tops) if above - low > _DWARFED * (top - low) > 0), None)
    return None if high is None else (low - (high - low) * 0.05, high + (high - low) * 0.1)


def _figure(title: str, chart: Chart, source: str, ticks: Sequence[str], limits: tuple[float, float] | None) -> Element:
    caption = tag("figcaption", tag("b", title), tag("span.muted", source))
    try:
        from . import plot  # matplotlib takes longer to import than a short job takes to run

        # Lines arrive as their arms finish; in this order each keeps its colour from run to run.
        ordered = sorted(chart.lines.items(), key=lambda line: (not line[0].startswith("ref"), line[0]))
        lines = {
            name: plot.Line(points, COLOURS[index % len(COLOURS)], _DASHES[index % len(_DASHES)])
            for index, (name, points) in enumerate(ordered[:_MOST_LINES])
        }
        svg = plot.draw(chart, list(lines.values()), ticks, limits)
    except Exception as error:  # the rest of the page matters more
        return tag("figure", caption, tag("p.muted", one_line(f"Could not be drawn: {type(error).__name__}: {error}")))
    svg.attrib |= {"role": "img", "aria-label": one_line(title)}
    legend = []
    for name, line in lines.items():
        lost, low = map(len, plot.unplottable(line, chart))
        dashes = " ".join(str(2 * length) for length in line.dashes) or None
        sample = tag("path", d="M0 4h26", stroke=line.colour, stroke_width=2.5, stroke_dasharray=dashes)
        marks = [
            tag("span.lost", f"✕ {lost:,} not finite") if lost else None,
            tag("span.muted", f"▼ {low:,} at or below zero") if low else None,
        ]
        if name or lost or low:
            legend.append(tag("li", tag("svg", sample, viewBox="0 0 26 8"), name, marks))
    if rest := len(chart.lines) - len(lines):
        legend.append(tag("li.muted", f"{count(rest, 'more line')} in results.json"))
    return tag("figure", caption, svg, tag("ul.legend", legend))

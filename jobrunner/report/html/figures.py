"""A stage's charts, with their captions and legends."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING
from xml.etree.ElementTree import Element

from ...base.markup import tag
from ...base.text import count, one_line
from ...records.metrics import Chart
from .parts import COLOURS

if TYPE_CHECKING:
    from .plot import Line

#: A line whose name starts so is a limit, not a measurement.
TOLERANCE = "tolerance"
_LIMIT_COLOUR = "#b3261e"
_DASHES = ((), (4, 2), (1, 1.5), (6, 2, 1, 2), (2, 3), (7, 4))
_LIMIT_DASHES = ((3, 3), (8, 3), (1, 3))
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


def _figure(title: str, chart: Chart, source: str, ticks: Sequence[str], limits: tuple[float, float] | None) -> Element:
    caption = tag("figcaption", tag("b", title), tag("span.muted", source))
    try:
        from . import plot  # matplotlib takes longer to import than a short job takes to run

        lines = _styled(chart)
        svg = plot.draw(chart, list(lines.values()), ticks, limits)
    except Exception as error:  # the rest of the page matters more
        return tag("figure", caption, tag("p.muted", one_line(f"Could not be drawn: {type(error).__name__}: {error}")))
    svg.attrib |= {"role": "img", "aria-label": one_line(title)}
    legend = [_legend_entry(name, line, *map(len, plot.unplottable(line, chart))) for name, line in lines.items()]
    if rest := len(chart.lines) - len(lines):
        legend.append(tag("li.muted", f"{count(rest, 'more line')} in results.json"))
    return tag("figure", caption, svg, tag("ul.legend", legend))


def _styled(chart: Chart) -> dict[str, "Line"]:
    from .plot import Line

    # Lines arrive as their arms finish; in this order each keeps its colour from run to run.
    names = sorted(chart.lines, key=lambda name: (not name.startswith("ref"), name))
    measured = [name for name in names if not name.startswith(TOLERANCE)]
    lines = {}
    for index, name in enumerate(measured[:_MOST_LINES]):
        lines[name] = Line(chart.lines[name], COLOURS[index % len(COLOURS)], _DASHES[index % len(_DASHES)])
    for index, name in enumerate([name for name in names if name.startswith(TOLERANCE)][:_MOST_LINES]):
        lines[name] = Line(chart.lines[name], _LIMIT_COLOUR, _LIMIT_DASHES[index % len(_LIMIT_DASHES)], is_limit=True)
    return lines


def _legend_entry(name: str, line: "Line", not_finite: int, not_positive: int) -> Element | None:
    if not (name or not_finite or not_positive):
        return None
    dashes = " ".join(str(2 * length) for length in line.dashes) or None
    sample = tag("path", d="M0 4h26", stroke=line.colour, stroke_width=2.5, stroke_dasharray=dashes)
    return tag(
        "li",
        tag("svg", sample, viewBox="0 0 26 8"),
        name,
        tag("span.lost", f"✕ {not_finite:,} not finite") if not_finite else None,
        tag("span.muted", f"▼ {not_positive:,} at or below zero") if not_positive else None,
    )

"""The drawings of a page, with their axes and legends."""

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING
from xml.etree.ElementTree import Element

from ...base.markup import Node, tag
from ...base.text import count, number, one_line, share
from ..blocks import Bars, Figure, Lines, Strip, Text

if TYPE_CHECKING:
    from .plot import Line

# Okabe and Ito's palette, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#333333")
_BAR_COLOURS = ("#0072b2", "#e69f00", "#9aa5b1")
_LIMIT_COLOUR = "#b3261e"
_DASHES = ((), (4, 2), (1, 1.5), (6, 2, 1, 2), (2, 3), (7, 4))
_LIMIT_DASHES = ((3, 3), (8, 3), (1, 3))
_MOST_LINES = 28
_MOST_TICKS = 5
_FEWEST_DECADES = 3


def draw(figure: Figure, caption: Element, text: Callable[[Text], Node], notes: Element) -> Element:
    match figure.drawing:
        case Lines():
            return tag("figure", caption, _lines(figure.drawing, figure.title), notes)
        case Bars():
            return tag("figure.bars", caption, _bars(figure.drawing, text), notes)
        case Strip():
            return tag("figure.strip", caption, _strip(figure.drawing))


def _lines(drawing: Lines, title: str) -> Node:
    chart = drawing.chart
    try:
        from . import plot  # matplotlib takes longer to import than a short job takes to run

        lines = _styled(drawing)
        svg = plot.draw(chart, list(lines.values()), drawing.ticks, drawing.y_range)
    except Exception as error:  # the rest of the page matters more
        return tag("p.muted", one_line(f"Could not be drawn: {type(error).__name__}: {error}"))
    svg.attrib |= {"role": "img", "aria-label": one_line(title)}
    legend = [_legend_entry(name, line, *map(len, plot.unplottable(line, chart))) for name, line in lines.items()]
    if rest := len(chart.lines) - len(lines):
        legend.append(tag("li.muted", f"{count(rest, 'more line')} in results.json"))
    return [svg, tag("ul.legend", legend)]


def _styled(drawing: Lines) -> dict[str, "Line"]:
    from .plot import Line

    # Lines arrive as their arms finish; in this order each keeps its colour from run to run.
    points = drawing.chart.lines
    measured = sorted(points.keys() - drawing.limits, key=lambda name: (not name.startswith("ref"), name))
    lines = {}
    for index, name in enumerate(measured[:_MOST_LINES]):
        lines[name] = Line(points[name], _COLOURS[index % len(_COLOURS)], _DASHES[index % len(_DASHES)])
    for index, name in enumerate(drawing.limits[:_MOST_LINES]):
        lines[name] = Line(points[name], _LIMIT_COLOUR, _LIMIT_DASHES[index % len(_LIMIT_DASHES)], is_limit=True)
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


def _bars(bars: Bars, text: Callable[[Text], Node]) -> Iterator[Element]:
    ticks = _ticks(max(sum(amounts) for _, _, amounts in bars.rows))
    colours = dict(zip(bars.parts, _BAR_COLOURS, strict=True))
    for name, figures, amounts in bars.rows:
        segments = [
            tag("i", style=f"width:{amount / ticks[-1]:.2%};background:{colour}", title=part)
            for (part, colour), amount in zip(colours.items(), amounts, strict=True)
        ]
        yield tag("div.bar", tag("span.name", name), tag("span.figures", text(figures)), tag("div.stack", segments))
    marks = [tag("span", number(tick, 3), style=f"left:{tick / ticks[-1]:.2%}") for tick in ticks]
    yield tag("div.axis", tag("div.ticks", marks), tag("div.unit", bars.unit))
    swatches = (tag("li.part", tag("i.swatch", style=f"background:{colour}"), part) for part, colour in colours.items())
    yield tag("ul.legend", swatches)


def _ticks(highest: float) -> list[float]:
    """Round values from 0, of which the last is at least `highest`."""
    magnitude = 10 ** math.floor(math.log10(highest / _MOST_TICKS))
    step = next(factor * magnitude for factor in (1, 2, 4, 5, 10, 20) if factor * magnitude * _MOST_TICKS >= highest)
    return [index * step for index in range(math.ceil(round(highest / step, 3)) + 1)]


def _strip(strip: Strip) -> Iterator[Element]:
    """On a log scale. An infinite error fills its column."""
    sizes = [size for _, error, limit, _ in strip.columns for size in (error, limit) if 0 < size < 1e9]
    top = math.ceil(math.log10(max(sizes, default=1)) + 0.01)
    bottom = min(top - _FEWEST_DECADES, max(top - 8, math.floor(math.log10(min(sizes, default=1)))))

    def height(size: float) -> str:
        return f"{min(1, max(0, (math.log10(size) - bottom) / (top - bottom))):.1%}"

    columns = []
    for description, error, limit, tone in strip.columns:
        bar = tag("i", style=f"height:{height(error)}") if error > 0 else None
        line = tag("b", style=f"bottom:{height(limit)}") if limit > 0 else None
        columns.append(tag(f"span.{tone}", bar, line, title=description))
    yield tag("div.scale", (tag("span", share(10.0**exponent)) for exponent in (top, bottom)))
    yield tag("div.columns", columns)

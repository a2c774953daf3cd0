"""Lines to inline SVG, by matplotlib."""

import io
import math
import warnings
from collections.abc import Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element, fromstring

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from ...base.text import one_line
from ...records.metrics import Chart

_MARKED_POINTS = 20
_MOST_MARKS = 40
_MOST_ROWS = 5
_FEW_DECADES = 100  # a log axis that spans less has too few powers of ten to read values by
_ROW = 0.045  # of the axes' height
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "jobrunner",
    "text.parse_math": False,  # a `$` in a label is a dollar sign
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#8a929c",
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "grid.color": "#e6e9ed",
    "xtick.color": "#59626d",
    "ytick.color": "#59626d",
}


class Line(NamedTuple):
    points: Sequence[tuple[float, float]]
    colour: str
    dashes: tuple[float, ...]
    is_limit: bool = False


def unplottable(line: Line, chart: Chart) -> tuple[list[float], list[float]]:
    """The x of each point that is not finite, and of each that a log axis has no place for."""
    not_finite, not_positive = [], []
    for x, y in line.points:
        if not (math.isfinite(x) and math.isfinite(y)):
            not_finite.append(x)
        elif not (_fits(x, "x", chart) and _fits(y, "y", chart)):
            not_positive.append(x)
    return not_finite, not_positive


def _fits(value: float, axis: str, chart: Chart) -> bool:
    return math.isfinite(value) and (value > 0 or axis not in chart.log)


def draw(chart: Chart, lines: Sequence[Line], ticks: Sequence[str], limits: tuple[float, float] | None) -> Element:
    # Warnings are about glyphs that matplotlib's font lacks, and the browser's is the one that is used.
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings(action="ignore"):
        figure = Figure(figsize=(4.9, 2.4 if ticks else 3.1), layout="constrained")
        axes = figure.add_subplot()
        for name, axis, scale in (("x", axes.xaxis, axes.set_xscale), ("y", axes.yaxis, axes.set_yscale)):
            if name in chart.log:
                scale("log")
                axis.set_major_formatter(FuncFormatter(_tick))
                axis.set_minor_formatter(NullFormatter())
        for line in lines:
            _plot(axes, chart, line)
        _mark_unplottable(axes, chart, lines)
        for name, axis in (("x", axes.xaxis), ("y", axes.yaxis)):
            low, high = axes.get_xlim() if name == "x" else axes.get_ylim()
            if name in chart.log and high < _FEW_DECADES * low:
                axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        if limits:
            axes.set_ylim(limits)
        if ticks:
            shown = range(0, len(ticks), math.ceil(len(ticks) / 12))
            axes.set_xticks(shown, [one_line(ticks[index], 18) for index in shown], rotation=25, ha="right")
        axes.set_xlabel(_label(chart.x_label, 70, is_log="x" in chart.log))
        axes.set_ylabel(_label(chart.y_label, 45, is_log="y" in chart.log))
        svg = io.BytesIO()
        figure.savefig(
            svg, format="svg", transparent=True, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        )
    return _inline(fromstring(svg.getvalue()))


def _label(text: str, most: int, *, is_log: bool) -> str:
    label = one_line(text, most)
    if not is_log:
        return label
    separator = "\n" if len(label) > most / 2 else " "
    return f"{label}{separator}(log scale)".strip()


def _plot(axes: Axes, chart: Chart, line: Line) -> None:
    placed = [(x, y) for x, y in line.points if _fits(x, "x", chart)]
    axes.plot(
        [x for x, _ in placed],
        [y if _fits(y, "y", chart) else math.nan for _, y in placed],
        color=line.colour,
        linestyle=(0, line.dashes) if line.dashes else "-",
        linewidth=1.4,
        marker="o" if len(placed) <= _MARKED_POINTS and not line.is_limit else "",
        gid="tolerance" if line.is_limit else None,
        markersize=3.2,
    )


def _mark_unplottable(axes: Axes, chart: Chart, lines: Sequence[Line]) -> None:
    """In labelled bands above the axes, a row to a line, where they cannot be read as values."""
    bottom = 1.02
    for which, label, marker, tint in ((1, "≤ 0", "v", "#edf0f3"), (0, "NaN, ∞", "x", "#fdebe9")):
        rows = [(line.colour, [x for x in unplottable(line, chart)[which] if _fits(x, "x", chart)]) for line in lines]
        rows = [(colour, xs) for colour, xs in rows if xs]
        if not rows:
            continue
        height = _ROW * (min(len(rows), _MOST_ROWS) + 0.5)
        axes.add_artist(Rectangle((0, bottom), 1, height, transform=axes.transAxes, color=tint, clip_on=False))
        axes.text(-0.015, bottom + height / 2, label, transform=axes.transAxes, ha="right", va="center", size=8)
        for row, (colour, xs) in enumerate(rows):
            xs = xs[:: math.ceil(len(xs) / _MOST_MARKS)]
            axes.update_datalim([(x, 1) for x in xs], updatey=False)
            axes.plot(
                xs,
                [bottom + _ROW * (row % _MOST_ROWS + 0.75)] * len(xs),
                marker,
                color=colour,
                markersize=5,
                markeredgewidth=1.6 if marker == "x" else 0,
                transform=axes.get_xaxis_transform(),
                clip_on=False,
                gid="not-finite" if marker == "x" else "below-zero",
            )
        bottom += height + 0.01


def _tick(value: float, _position: int) -> str:
    if 0.01 <= value <= 1000:
        return f"{value:g}"
    digit, _, exponent = f"{value:.0e}".partition("e")
    return f"{digit}e{int(exponent)}"


def _inline(svg: Element) -> Element:
    """HTML has no namespaces, and one page holds many figures, so their numbered ids become classes."""
    for element in svg.iter():
        element.tag = element.tag.rpartition("}")[2]
        element.attrib = {name.rpartition("}")[2]: value for name, value in element.attrib.items()}
        if element.tag == "g" and "id" in element.attrib:
            element.set("class", element.attrib.pop("id"))
    svg.attrib = {"viewBox": svg.attrib["viewBox"], "class": "plot"}
    return svg

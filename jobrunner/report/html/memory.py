"""A memory stage's variants as two bar charts. In each, a bar and its bold number measure the same thing."""

import math
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from ...base.markup import Node, tag
from ...base.text import number, size, size_unit
from ...records.results import Record
from . import arms
from .parts import COLOURS

_HELD = {
    "params_bytes": ("parameters", COLOURS[0]),
    "grads_bytes": ("gradients", COLOURS[5]),
    "optimizer_bytes": ("optimizer state", COLOURS[1]),
}
_PEAK_COLOUR = "#7d8894"
_MOST_TICKS = 5

_Variants = dict[str, dict[str, float]]


def figures(stage: str, record: Record) -> Iterator[Element]:
    variants = _variants(record)
    source = f"{stage} (stale)" if record.stale else stage
    held = {name: parts for name, parts in variants.items() if parts.get("bytes_per_param") and _held_bytes(parts)}
    if held:
        yield _per_parameter(held, source, record)
    if peaks := {name: parts for name, parts in variants.items() if parts.get("peak_bytes")}:
        yield _peaks(peaks, source)


def _variants(record: Record) -> _Variants:
    """In the job's order. A variant's own figures are those of its fullest rank, so the ranks are left out."""
    if record.uses != "memory":
        return {}
    found: _Variants = {name: {} for name in arms.settings(record)}
    for name, metric in record.metrics.items():
        variant, _, part = name.rpartition(".")
        if ".rank" not in variant and 0 <= metric.value < math.inf:
            found.setdefault(variant, {})[part] = metric.value
    return found


def _held_bytes(parts: dict[str, float]) -> float:
    return sum(parts.get(part, 0) for part in _HELD)


def _per_parameter(variants: _Variants, source: str, record: Record) -> Element:
    ticks = _ticks(max(parts["bytes_per_param"] for parts in variants.values()))
    rows = []
    for name, parts in variants.items():
        total = parts["bytes_per_param"]
        shares = {part: total * parts.get(part, 0) / _held_bytes(parts) for part in _HELD}
        segments = [_segment(shares[part] / ticks[-1], colour, label) for part, (label, colour) in _HELD.items()]
        terms = " + ".join(number(round(share, 3)) for share in shares.values())
        rows.append(_row(name, [tag("span.muted", f"{terms} = "), tag("b", number(round(total, 3)))], segments))
    legend = [tag("li", tag("i.swatch", style=f"background:{colour}"), label) for label, colour in _HELD.values()]
    return tag(
        "figure.memory",
        tag("figcaption", tag("b", "Memory held for each parameter"), tag("span.muted", source)),
        rows,
        _axis(ticks, "bytes per parameter"),
        tag("ul.legend", legend),
        arms.explained(record),
    )


def _peaks(variants: _Variants, source: str) -> Element:
    highest = max(parts["peak_bytes"] for parts in variants.values())
    unit, unit_bytes = size_unit(highest)
    ticks = _ticks(highest / unit_bytes)
    rows = []
    for name, parts in variants.items():
        amounts = {"held": _held_bytes(parts), "activations": parts.get("activations_bytes", 0)}
        context = "".join(f"{what} {size(amount)}, " for what, amount in amounts.items() if amount)
        bar = _segment(parts["peak_bytes"] / unit_bytes / ticks[-1], _PEAK_COLOUR, "peak")
        rows.append(_row(name, [tag("span.muted", f"{context}peak "), tag("b", size(parts["peak_bytes"]))], [bar]))
    note = "Held: parameters, gradients and optimizer state. The peak includes activations and temporary tensors."
    return tag(
        "figure.memory",
        tag("figcaption", tag("b", "Peak memory in a step"), tag("span.muted", source)),
        rows,
        _axis(ticks, unit),
        tag("p.note", note),
    )


def _ticks(highest: float) -> list[float]:
    """Round values from 0, of which the last is at least `highest`."""
    magnitude = 10 ** math.floor(math.log10(highest / _MOST_TICKS))
    step = next(factor * magnitude for factor in (1, 2, 4, 5, 10, 20) if factor * magnitude * _MOST_TICKS >= highest)
    return [index * step for index in range(math.ceil(round(highest / step, 3)) + 1)]


def _segment(share: float, colour: str, label: str) -> Element:
    return tag("i", style=f"width:{share:.2%};background:{colour}", title=label)


def _row(name: str, values: Node, segments: Sequence[Element]) -> Element:
    return tag("div.variant", tag("span.name", name), tag("span.figures", values), tag("div.stack", segments))


def _axis(ticks: Sequence[float], unit: str) -> Element:
    marks = [tag("span", number(tick, 3), style=f"left:{tick / ticks[-1]:.2%}") for tick in ticks]
    return tag("div.axis", tag("div.ticks", marks), tag("div.unit", unit))

"""A memory stage's variants as stacked bars."""

import math
from xml.etree.ElementTree import Element

from ...base.markup import tag
from ...base.text import number, size
from ...records.results import Record
from .parts import COLOURS

_PARTS = {
    "params_bytes": ("parameters", COLOURS[0]),
    "grads_bytes": ("gradients", COLOURS[5]),
    "optimizer_bytes": ("optimizer state", COLOURS[1]),
    "activations_bytes": ("activations", "#c3c9d1"),
}


def bars(stage: str, record: Record) -> Element | None:
    variants: dict[str, dict[str, float]] = {}
    for name, metric in record.metrics.items():
        variant, _, part = name.rpartition(".")
        if part in (*_PARTS, "peak_bytes", "bytes_per_param") and 0 <= metric.value < math.inf:
            variants.setdefault(variant, {})[part] = metric.value
    variants = {variant: parts for variant, parts in variants.items() if "params_bytes" in parts}
    if record.uses != "memory" or not variants:
        return None
    longest = max(max(_total(parts), parts.get("peak_bytes", 0)) for parts in variants.values()) or 1
    legend = [
        tag("li", tag("i.swatch", style=f"background:{colour}"), label)
        for part, (label, colour) in _PARTS.items()
        if any(part in parts for parts in variants.values())
    ]
    if any("peak_bytes" in parts for parts in variants.values()):
        legend.append(tag("li", tag("i.swatch.peak"), "peak (the parts are not all held at once)"))
    return tag(
        "figure.memory",
        tag("figcaption", tag("b", "Memory"), tag("span.muted", f"{stage} (stale)" if record.stale else stage)),
        (_row(variant, parts, longest) for variant, parts in variants.items()),
        tag("ul.legend", legend),
    )


def _total(parts: dict[str, float]) -> float:
    return sum(parts.get(part, 0) for part in _PARTS)


def _row(variant: str, parts: dict[str, float], longest: float) -> Element:
    segments = [
        tag("i", style=f"width:{parts[part] / longest:.2%};background:{colour}", title=f"{label}: {size(parts[part])}")
        for part, (label, colour) in _PARTS.items()
        if part in parts
    ]
    peak, per_param = parts.get("peak_bytes"), parts.get("bytes_per_param")
    return tag(
        "div.variant",
        tag("span.name", variant),
        tag(
            "span.figures",
            None if per_param is None else [tag("b", number(per_param)), " bytes per parameter"],
            tag("span.muted", f"{size(_total(parts))} in all" if peak is None else f"peak {size(peak)}"),
        ),
        tag("div.stack", segments, None if peak is None else tag("i.peak", style=f"left:{peak / longest:.2%}")),
    )

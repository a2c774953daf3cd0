"""A memory stage's variants as two bar charts. In each, the parts of a bar add up to its bold number."""

import math
from collections.abc import Iterator

from ...base.text import number, size_unit
from ...records.results import Record
from ..blocks import Bars, Facts, Figure, Paragraph, Span, Text
from . import arms

_HELD = {"params_bytes": "parameters", "optimizer_bytes": "optimizer state", "grads_bytes": "gradients"}
_AT_THE_PEAK = ("parameters", "optimizer state", "the rest: activations, gradients, temporary tensors")
_WHY_TOGETHER = (
    "Activations are freed as the gradients appear, so the peak does not hold all of both. "
    "Each has its own figure among the stage's metrics."
)

_Variants = dict[str, dict[str, float]]


def figures(record: Record, source: str) -> Iterator[Figure]:
    variants = _variants(record)
    held = {name: parts for name, parts in variants.items() if parts.get("bytes_per_param") and _held_bytes(parts)}
    if held:
        yield _figure("Memory held for each parameter", source, _per_parameter(held), arms.explained(record))
    if peaks := {name: parts for name, parts in variants.items() if parts.get("peak_bytes")}:
        yield _figure("Peak memory in a step", source, _peaks(peaks), Paragraph(_WHY_TOGETHER))


def _figure(title: str, source: str, bars: Bars, note: Facts | Paragraph) -> Figure:
    rows = [(bars.unit, " + ".join(bars.parts)), *((name, text) for name, text, _ in bars.rows)]
    return Figure(title, source, bars, Facts(rows), [note])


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


def _row(name: str, amounts: list[float]) -> tuple[str, Text, list[float]]:
    *terms, total = (number(round(amount, 3)) for amount in (*amounts, sum(amounts)))
    return name, [Span(f"{' + '.join(terms)} = ", "muted"), Span(total, "name")], amounts


def _per_parameter(variants: _Variants) -> Bars:
    rows = []
    for name, parts in variants.items():
        per_byte = parts["bytes_per_param"] / _held_bytes(parts)
        rows.append(_row(name, [per_byte * parts.get(part, 0) for part in _HELD]))
    return Bars(list(_HELD.values()), rows, "bytes per parameter")


def _peaks(variants: _Variants) -> Bars:
    """Only the parameters and the optimizer's state are there throughout a step."""
    unit, unit_bytes = size_unit(max(parts["peak_bytes"] for parts in variants.values()))
    rows = []
    for name, parts in variants.items():
        peak, *lasting = (parts.get(f"{part}_bytes", 0) / unit_bytes for part in ("peak", "params", "optimizer"))
        if sum(lasting) > peak:  # some of them are offloaded, and it is not known which
            lasting = [0, 0]
        rows.append(_row(name, [*lasting, peak - sum(lasting)]))
    return Bars(_AT_THE_PEAK, rows, unit)

"""The numbers that a stage reported, as results.json holds them."""

from typing import Literal

from .model import Model, Number, omitted


class Metric(Model):
    value: Number
    unit: str | None = omitted(None)
    better: Literal["lower", "higher"] | None = None
    tolerance: float | str | None = omitted(None)
    min: float | None = omitted(None)
    max: float | None = omitted(None)
    timing: bool = omitted(False)
    samples: list[Number] = omitted([])
    yardstick_ms: float | None = omitted(None)


class Chart(Model):
    x_label: str = ""
    y_label: str = ""
    log: Literal["", "x", "y", "xy"] = ""
    lines: dict[str, list[tuple[Number, Number]]] = {}

"""Whether a metric is within its bounds."""

import math


def out_of_bounds(value: float, low: float | None, high: float | None) -> str | None:
    """What is wrong with the value, in words, or None."""
    if not math.isfinite(value):
        return "not a finite number"
    if low is not None and value < low:
        return f"below its min of {low}"
    if high is not None and value > high:
        return f"above its max of {high}"
    return None

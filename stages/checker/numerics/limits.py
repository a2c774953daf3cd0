"""From the error that is allowed in each element to limits for a whole tensor, its rows and its elements."""

import math
from dataclasses import dataclass

from torch import Tensor

# Limits for rows and elements are set for this many of them, and grow as the worst of more does.
_USUAL_COUNT = 1000


@dataclass(frozen=True)
class Measure:
    """The norm of the error in this part of the flat tensor must stay within `limit`."""

    limit: float
    start: int = 0
    stop: int | None = None


@dataclass(frozen=True)
class Excess:
    """The limit that an error breaks, by how many `times`, and the `worst` element within it."""

    measure: Measure
    worst: int
    times: float = math.inf
    place: str = ""


def rows(tensor: Tensor) -> Tensor:
    return tensor.reshape(-1, tensor.shape[-1] if tensor.ndim and tensor.numel() else 1)


def _worst_of(count: int) -> float:
    """The largest of n normal errors grows as the root of log n."""
    return math.sqrt(max(1.0, math.log(count) / math.log(_USUAL_COUNT)))


class Limits:
    """From the error that is allowed in each element."""

    def __init__(self, allowed: Tensor, margin: float = 1) -> None:
        self.allowed, self.width = allowed, allowed.shape[1]
        self.noise = allowed / margin
        self.whole = float(allowed.norm())
        # One row's own sample of the noise can be lucky, so none is held to less than the average.
        self.rows = allowed.norm(dim=1).clamp_min(self.whole / math.sqrt(len(allowed))) * _worst_of(len(allowed))
        average = self.whole / math.sqrt(allowed.numel())
        self.elements = allowed.amax(dim=1, keepdim=True).clamp_min(average) * _worst_of(allowed.numel())

    def excess(self, error: Tensor) -> Excess | None:
        over = error / self.elements
        if (whole := float(error.norm())) > self.whole:
            return Excess(Measure(self.whole), int(over.argmax()), whole / self.whole)
        row_shares = error.norm(dim=1) / self.rows
        if row_shares.max() > 1:
            row = int(row_shares.argmax())
            measure = Measure(float(self.rows[row]), row * self.width, (row + 1) * self.width)
            return Excess(measure, measure.start + int(over[row].argmax()), float(row_shares.max()), f" in row {row}")
        if over.max() > 1:
            worst = int(over.argmax())
            return Excess(self.of_element(worst), worst, float(over.max()), " in an element")
        return None

    def of_element(self, index: int) -> Measure:
        return Measure(float(self.elements[index // self.width]), index, index + 1)

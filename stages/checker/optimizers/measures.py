"""How far one run's updates are from another's. Updates, not weights: any small step leaves weights nearly equal."""

import math
from collections.abc import Callable

from torch import Tensor

from .subject import Observation

Measure = Callable[[Tensor, Tensor], float]
#: One element in so many may take a sign-based step the other way, at a near-tie.
ELEMENTS_PER_TIE = 512
#: For a reproducer.
WITHOUT_TIES = (
    "def without_ties(errors): "
    f"return errors.abs().flatten().sort().values[: errors.numel() - errors.numel() // {ELEMENTS_PER_TIE}]"
)


def share(error: Tensor, size: Tensor) -> float:
    if error == 0:
        return 0.0
    ratio = float(error / size)
    return math.inf if math.isnan(ratio) else ratio


def overall(got: Tensor, wanted: Tensor) -> float:
    return share((got - wanted).norm(), wanted.norm())


def without_ties(errors: Tensor) -> Tensor:
    """The sizes of the errors, less the few largest."""
    sizes = errors.abs().flatten().sort().values
    return sizes[: len(sizes) - len(sizes) // ELEMENTS_PER_TIE]


def overall_but_for_ties(got: Tensor, wanted: Tensor) -> float:
    if not got.isfinite().all():
        return math.inf
    return share(without_ties(got - wanted).norm(), wanted.norm())


def worst(got: Tensor, wanted: Tensor) -> float:
    return share((got - wanted).abs().max(), wanted.abs().max())


def by_parameter(measure: Measure, got: Observation, wanted: Observation) -> list[float]:
    return [measure(ours, theirs) for ours, theirs in zip(got.updates, wanted.updates, strict=True)]


def distance(measure: Measure, got: Observation, wanted: Observation) -> float:
    """That of the worst parameter."""
    return max(by_parameter(measure, got, wanted))

"""How far one run's updates are from another's. Updates, not weights: any small step leaves weights nearly equal."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from .subject import Observation

Measure = Callable[[Tensor, Tensor], float]
#: One element in so many may take a sign-based step the other way, at a near-tie.
ELEMENTS_PER_TIE = 512


def _share(error: Tensor, size: Tensor) -> float:
    if error == 0:
        return 0.0
    share = float(error / size)
    return math.inf if math.isnan(share) else share


def overall(got: Tensor, wanted: Tensor) -> float:
    return _share((got - wanted).norm(), wanted.norm())


def without_ties(errors: Tensor) -> Tensor:
    """The sizes of the errors, less the few largest."""
    sizes = errors.abs().flatten().sort().values
    return sizes[: len(sizes) - len(sizes) // ELEMENTS_PER_TIE]


def overall_but_for_ties(got: Tensor, wanted: Tensor) -> float:
    if not got.isfinite().all():
        return math.inf
    return _share(without_ties(got - wanted).norm(), wanted.norm())


def worst(got: Tensor, wanted: Tensor) -> float:
    return _share((got - wanted).abs().max(), wanted.abs().max())


def bias(got: Tensor, wanted: Tensor, weights: Tensor) -> float:
    """The share of the update that is missing or too much, on average. Rounding at random has none.

    It is taken for each sign of the weight and of the update apart, as rounding one way would cancel over all.
    """
    found = 0.0
    for weight_sign in (-1, 1):
        for update_sign in (-1, 1):
            chosen = (weights.sign() == weight_sign) & (wanted.sign() == update_sign)
            found = max(found, _share((got - wanted)[chosen].sum().abs(), wanted[chosen].sum().abs()))
    return found


def by_parameter(measure: Measure, got: Observation, wanted: Observation) -> list[float]:
    return [measure(ours, theirs) for ours, theirs in zip(got.updates, wanted.updates, strict=True)]


def distance(measure: Measure, got: Observation, wanted: Observation) -> float:
    """That of the worst parameter."""
    return max(by_parameter(measure, got, wanted))


def flat(observation: Observation) -> Tensor:
    return torch.cat([update.flatten() for update in observation.updates])


def is_finite(observation: Observation) -> bool:
    return bool(flat(observation).isfinite().all())

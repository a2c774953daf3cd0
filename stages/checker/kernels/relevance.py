"""Cases that are worth running only for some functions, as the reference shows."""

import math
from dataclasses import replace
from functools import partial

import torch

from .expectation import Expectation
from .patterns import PATTERNS
from .point import Case
from .rounding import cost_of
from .sample import Script
from .space import Space
from .trial import Trial

_PROBED_WIDTHS = (128, 512)
_MOST_OPERATIONS = 20_000
_MOST_ELEMENTS = 1 << 25


def is_too_costly(space: Space, case: Case) -> bool:
    """A function that is quadratic in a size, or loops over it, cannot be given a vocabulary's width."""
    name, width = max(case.point.dimensions, key=lambda dimension: dimension[1])
    step = space.outline.arguments.sizes[name].step
    costs = []
    for probed in _PROBED_WIDTHS:
        script = Script(space.sample(case.point.resized({name: probed * step})), with_backward=False)
        costs.append(cost_of(partial(Trial, space, "reference", script)))
    small, large = _PROBED_WIDTHS
    (fewer, smaller), (more, larger) = costs
    operations = more + (more - fewer) * width / (step * (large - small))
    power = max(1, math.log(larger / smaller, large / small))
    return operations > _MOST_OPERATIONS or larger * (width / (large * step)) ** power > _MOST_ELEMENTS


def is_relevant(space: Space, script: Script, expectation: Expectation) -> bool:
    """-inf is tried only where it takes an element out of its row, as in a softmax, and is not merely extreme."""
    changes = script.sample.point.of_kind("values")
    change = next((each for each in changes if PATTERNS[each.value].family == "masked"), None)
    if change is None:
        return True
    hidden = script.sample.tensors[change.target].isinf()
    for name in expectation.forward:
        truth = expectation.truth[name]
        allowed = hidden if truth.shape == hidden.shape else torch.zeros((), dtype=torch.bool)
        if truth.isnan().any() or (truth.isinf() & ~allowed).any():
            return False
    plain = replace(script, sample=space.sample(script.sample.point.without(change)), with_backward=False)
    unmasked = expectation.forward_of(Trial(space, "reference", plain, seed=space.seed))
    is_elementwise = all(
        value.shape == hidden.shape and torch.equal(value[~hidden], expectation.own[name][~hidden])
        for name, value in unmasked.items()
        if name in expectation.forward
    )
    return not is_elementwise

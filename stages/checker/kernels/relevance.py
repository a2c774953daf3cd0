"""Cases that are worth running only for some functions, as the reference shows."""

import math
from dataclasses import dataclass, replace
from functools import partial

import torch

from . import plan
from .expectation import Expectation
from .patterns import PATTERNS
from .point import Case
from .rounding import cost_of
from .sample import Script
from .space import Space
from .trial import Trial

_LARGE_SIZE = 256
_PROBED_SIZE = 256
_MOST_OPERATIONS = 20_000
_MOST_ELEMENTS = 1 << 25


@dataclass(frozen=True)
class Cost:
    operations: float = 0
    largest: float = 0

    def is_too_high(self, case: Case) -> bool:
        loops_too_long = case.family == "vocabulary" and self.operations > _MOST_OPERATIONS
        return loops_too_long or self.largest > _MOST_ELEMENTS


def estimate_cost(space: Space, case: Case) -> Cost:
    """From two runs at smaller sizes. Small inputs can hide a large cost: attention is quadratic in a sequence."""
    sizes = space.outline.arguments.sizes
    resized = space.outline.resized_in(case.point).items()
    large = {name: size for name, size in resized if size > _LARGE_SIZE and not sizes[name].listed}
    if not large or case.point.changes:  # a case with changes is planned only at sizes that were affordable
        return Cost()
    costs = []
    # Each step is a factor of four. The second run is this many steps short of the case itself.
    steps = max(1, round(math.log(max(large.values()) / _PROBED_SIZE, 4)))
    for divisor in (4 ** (steps + 1), 4**steps):
        smaller = {name: max(size // divisor, sizes[name].least) for name, size in large.items()}
        stepped = {name: math.ceil(size / sizes[name].step) * sizes[name].step for name, size in smaller.items()}
        try:
            script = Script(space.sample(plan.all_near(space.outline, case.point, stepped)), with_backward=False)
            costs.append(cost_of(partial(Trial, space, "reference", script)))
        except Exception:
            return Cost()  # it rules out such small sizes, which says nothing of the large one
    (fewer, smaller_elements), (more, larger_elements) = costs
    growth = larger_elements / smaller_elements
    return Cost(more * (more / fewer) ** steps, larger_elements * growth**steps)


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

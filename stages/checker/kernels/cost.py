"""What a case with a large size would cost. Small inputs can hide much: attention is quadratic in a sequence."""

import math
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from ...internals.compiler import eager
from ...internals.dispatch import DispatchMode, pytree
from ..core.cases import Case
from .arguments.space import Space
from .execution.call import execute
from .relations import sizes

_LARGE_SIZE = 256
_MOST_OPERATIONS = 20_000
_MOST_ELEMENTS, _MOST_CROSSED_ELEMENTS = 1 << 25, 1 << 21


@dataclass(frozen=True)
class Cost:
    is_high: bool = False
    is_too_high: bool = False


class _Meter(DispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.operations = self.largest = 1

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        self.operations += 1
        counts = [value.numel() for value in pytree.tree_leaves(result) if isinstance(value, Tensor)]
        self.largest = max([self.largest, *counts])
        return result


def estimate(space: Space, case: Case) -> Cost:
    """From two runs at smaller sizes."""
    outline, known = space.outline, space.outline.shapes.sizes
    large = {
        name: size for name, size in outline.resized_in(case).items() if size > _LARGE_SIZE and not known[name].listed
    }
    is_vocabulary = sizes.is_vocabulary(outline, case)
    was_affordable = case.variations and not (is_vocabulary or outline.is_plain_torch)  # or it would not be planned
    if not large or was_affordable:
        return Cost()
    meters = []
    # Each step is a factor of four. The second run is this many steps short of the case itself.
    steps = max(1, round(math.log(max(large.values()) / _LARGE_SIZE, 4)))
    for divisor in (4 ** (steps + 1), 4**steps):
        smaller = {name: max(size // divisor, known[name].least) for name, size in large.items()}
        try:
            arguments = space.arguments(sizes.all_near(outline, case.without(*case.variations), smaller))
            with eager():
                execute(space, "reference", arguments, with_backward=False, mode=(meter := _Meter()))
        except Exception:
            # That says nothing of a kernel's large size. Plain torch has a fixed one then, such as a quaternion's 4,
            # and may broadcast to gigabytes before it raises.
            return Cost(is_too_high=outline.is_plain_torch)
        meters.append(meter)
    before, after = meters
    operations = after.operations * (after.operations / before.operations) ** steps
    largest = after.largest * (after.largest / before.largest) ** steps
    loops_too_long = is_vocabulary and operations > _MOST_OPERATIONS
    return Cost(is_high=largest > _MOST_CROSSED_ELEMENTS, is_too_high=loops_too_long or largest > _MOST_ELEMENTS)

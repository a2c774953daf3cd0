"""Its results do not change when uninitialised memory is filled with NaN."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from ....internals.switches import poisoned_memory, poisoning_lines
from ...core.cases import UNMOVED, Case, Variation
from ...numerics.compare import NUMBERS
from ..arguments.arguments import Arguments
from ..arguments.space import Space
from ..execution.call import Execution
from ..execution.variation import CallVariation, CallWay
from ..facts import KernelResult
from ..outline import Outline
from .layouts import Layout
from .relation import Planning, Relation

if TYPE_CHECKING:
    from ..reproducer import Script

_RAGGED_SIZES = (33, 257, 1025)


class Poisoned(CallWay):
    # Torch fills memory only in that mode, in which a library may also choose other code.
    label, phrase = "poisoned", "fresh memory holds NaN, in deterministic mode"
    growth, is_erratic = UNMOVED, True

    def is_silent(self, outline: Outline) -> bool:
        return True

    def around_forward(self, call: Execution) -> AbstractContextManager[object]:
        return poisoned_memory()

    around_backward = around_forward

    def write(self, script: "Script") -> None:
        script.set_up += poisoning_lines("unusual")


class _NanAround(CallVariation):
    """Every call under test has this."""

    phrase, cause, is_rare = "the memory beside an input holds NaN", "memory beside an input", True


class _NumbersAround(CallVariation):
    """It is not silent, or a 16-bit call without a reference would only be held against itself, and always pass."""

    axis = "surroundings"

    def edit(self, arguments: Arguments, space: Space) -> None:
        arguments.surroundings = self.value


def cases(planning: Planning) -> Iterator[Case]:
    yield planning.plain.varied(Poisoned(), family="poisoned")


def at_ragged_sizes(planning: Planning) -> Iterator[Case]:
    for case in planning.sound if planning.effort != "quick" else ():
        if not case.variations and any(size in _RAGGED_SIZES for size in planning.outline.resized_in(case).values()):
            yield case.varied(Poisoned(), family="poisoned")


def contrasts(outline: Outline, failure: KernelResult) -> Iterator[tuple[Variation, Variation]]:
    """A kernel that reads past an input, and multiplies what it finds by 0, is right beside any finite number."""
    has_other_nans = any(isinstance(variation, Layout | Poisoned) for variation in failure.origin.variations)
    if failure.symptom == NUMBERS and not (failure.defects[0].is_finite or has_other_nans):
        yield _NanAround(), _NumbersAround(1000.0)


RELATION = Relation(("poisoned",), cases, at_ragged_sizes, contrasts=contrasts)

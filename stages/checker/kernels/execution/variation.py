"""What a variation of a kernel's call can do. Each relation defines its own, and overrides what it needs."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

from ...core.cases import Case, Variation
from ..outline import Outline, Trust
from ..sources.inputs import GRAD_OUTPUT

if TYPE_CHECKING:
    from ..arguments.arguments import Arguments
    from ..arguments.space import Space
    from ..examination import Examination
    from ..reproducer import Script
    from .call import Execution

#: The target of a variation that applies to every input.
EVERY_INPUT = "inputs"
#: The growth of a variation that runs other code, such as an option.
SWITCH = 2.0


class NoCase(Exception):
    """The case shows nothing about this function. Without a reason, nothing is missed either."""


class NotRun(Exception):
    """The case is owed, and cannot run here."""


class CallVariation(Variation):
    #: Whether it needs the device to itself.
    runs_alone: ClassVar[bool] = False
    uses_given_values: ClassVar[bool] = False
    #: Whether it makes a further call of the same object.
    calls_again: ClassVar[bool] = False

    @property
    def subject(self) -> str:
        """Its target, in a sentence."""
        return {GRAD_OUTPUT: "the upstream gradient", EVERY_INPUT: "each input"}.get(self.target, self.target)

    @property
    def general_phrase(self) -> str:
        return replace(self, target="a tensor").phrase if self.target else self.phrase

    @property
    def is_crossed(self) -> bool:
        """Whether it is tried at other sizes, and with other variations."""
        return True

    @property
    def is_semantic(self) -> bool:
        """Whether it changes which formula is computed. It is then crossed with everything else."""
        return False

    @property
    def may_compile(self) -> bool:
        """Whether Triton may compile anew for it."""
        return False

    @property
    def lands_on_kinks(self) -> bool:
        """Whether sound kernels disagree about the gradient, which then need only be finite."""
        return False

    def is_silent(self, outline: Outline) -> bool:
        """Whether the results must be those of a call without it. Only the call under test then gets it."""
        return False

    @property
    def edits_values(self) -> bool:
        """Whether the other calls need its `edit`, though it is silent."""
        return False

    def trust(self, outline: Outline) -> Trust:
        """How sure it is that the candidate must accept it."""
        return "listed"

    def is_owed(self, outline: Outline) -> bool:
        """Whether it is a gap if the reference rejects it. Otherwise that was only a wrong guess of ours."""
        return False

    def is_blamed_for(self, error: Exception) -> bool:
        """Whether this exception is a fault, however little the variation is trusted."""
        return False

    def clashes_with(self, other: Variation) -> bool:
        return self.axis == other.axis

    def edit(self, arguments: "Arguments", space: "Space") -> None:
        pass

    def vet(self, examination: "Examination") -> None:
        """Before the candidate runs. It may raise NoCase or NotRun."""

    def around_forward(self, call: "Execution") -> AbstractContextManager[object]:
        return nullcontext()

    def around_backward(self, call: "Execution") -> AbstractContextManager[object]:
        return nullcontext()

    def write(self, script: "Script") -> None:
        """Adds to a reproducer what the two methods above do. That of `edit` is there already."""


class CallWay(CallVariation):
    """A way to make the call, which has no value and no target. Its `label` is its value under the axis `call`."""

    axis = "call"
    label: ClassVar[str]

    def __str__(self) -> str:
        return self.label

    def axes(self) -> dict[str, Any]:
        return {self.axis: self.label}

    @property
    def cause(self) -> str:
        return f"{self.axis} {self.label}"


def variations_of(case: Case) -> list[CallVariation]:
    return case.each(CallVariation)


def uses_given_values(case: Case) -> bool:
    return any(variation.uses_given_values for variation in variations_of(case))


def is_plain(case: Case, outline: Outline) -> bool:
    """Whether nothing but its arguments sets the case apart."""
    return not any(variation.is_silent(outline) for variation in variations_of(case))


def baseline(case: Case, outline: Outline) -> Case:
    """The case whose results this one must have."""
    return case.without(*(each for each in variations_of(case) if each.is_silent(outline) and not each.edits_values))

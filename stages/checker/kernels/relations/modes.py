"""A module is right in `train()` and in `eval()`, and an example call is right as it was given."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from torch import nn

from ...core.cases import Case, Variation
from ..execution.call import Execution
from ..execution.variation import SWITCH, CallVariation, CallWay
from ..facts import KernelResult
from ..outline import Outline, Trust
from .no_upstream import UNSCALED
from .relation import Planning, Relation
from .slope import IDLE_OUTPUT, SLOPE

if TYPE_CHECKING:
    from ..reproducer import Script


# The example's own values are not held to the slope, so they pass in any case.
_OF_THE_SLOPE = SLOPE, IDLE_OUTPUT, UNSCALED


class OtherMode(CallWay):
    label, phrase = "other mode", "the module is switched between train() and eval()"
    growth, is_semantic = SWITCH, True

    def trust(self, outline: Outline) -> Trust:
        return "guessed" if outline.is_unvetted else "listed"  # in training it may need a target, or a larger batch

    @contextmanager
    def around_forward(self, call: Execution) -> Iterator[None]:
        assert isinstance(call.function, nn.Module)
        call.function.train(not call.function.training)
        yield

    def write(self, script: "Script") -> None:
        script.before_forward.append("function.train(not function.training)")


class AsGiven(CallWay):
    label, phrase, uses_given_values, is_crossed = "as given", "it gets the example's own values", True, False

    def trust(self, outline: Outline) -> Trust:
        return "listed" if outline.has_reference else "guessed"

    def is_owed(self, outline: Outline) -> bool:
        return outline.has_reference


class _Drawn(CallVariation):
    """Every other case has this. Its value says what is not as in the example."""

    cause = "not as given"

    @property
    def phrase(self) -> str:
        return f"{self.value} not as in the example, which passes"


def contrasts(outline: Outline, failure: KernelResult) -> Iterator[tuple[Variation, Variation]]:
    is_tried = outline.is_inferred and outline.can_afford_given and failure.symptom not in _OF_THE_SLOPE
    if is_tried and failure.origin == outline.plain(failure.origin.dtype):
        shrunk = [f"{name} is {size.default:,}" for name, size in outline.shapes.sizes.items() if size.is_shrunk]
        yield _Drawn(f"{' and '.join(shrunk)}," if shrunk else "its values are"), AsGiven()


def cases(planning: Planning) -> Iterator[Case]:
    if planning.outline.is_module:
        yield planning.plain.varied(OtherMode(), family="mode")
    if planning.outline.is_inferred and planning.outline.can_afford_given:
        yield planning.plain.varied(AsGiven(), family="given")


RELATION = Relation(("mode", "given"), cases, contrasts=contrasts)

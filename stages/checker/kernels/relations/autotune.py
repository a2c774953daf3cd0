"""It is right under each config of a Triton autotuner, and while the tuner tries them. Other cases run the first."""

from collections.abc import Iterator
from contextlib import AbstractContextManager

from ....internals.launches import TUNED
from ...core.cases import UNMOVED, Case, Variation
from ..execution.call import Execution
from ..execution.variation import CallVariation
from ..facts import KernelResult
from ..outline import Outline
from .relation import Planning, Relation


class Config(CallVariation):
    """Its value is the position of a config, or TUNED."""

    axis, growth, is_crossed = "config", UNMOVED, False

    @property
    def phrase(self) -> str:
        return "the autotuner tries its configs" if self.value == TUNED else f"autotune config {self.value} runs"

    @property
    def may_compile(self) -> bool:
        return True

    def is_silent(self, outline: Outline) -> bool:
        return True

    def around_forward(self, call: Execution) -> AbstractContextManager[object]:
        return call.launches.forcing(self.value)

    around_backward = around_forward


def cases(planning: Planning) -> Iterator[Case]:
    if planning.first_call.configs > 1 and planning.effort != "quick":
        for position in reversed(range(planning.first_call.configs)):  # the trial runs compile the last one too
            yield planning.plain.varied(Config(position), family="autotune")
        yield planning.plain.varied(Config(TUNED), family="cold")


def contrasts(outline: Outline, failure: KernelResult) -> Iterator[tuple[Variation, Variation]]:
    """A failure that needs nothing else may need the first config. Only a reference can say that another is right."""
    if outline.has_reference and failure.configs > 1 and not failure.origin.variations:
        yield Config(0), Config(failure.configs - 1)


RELATION = Relation(("autotune", "cold"), cases, contrasts=contrasts)

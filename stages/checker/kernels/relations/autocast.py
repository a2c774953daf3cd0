"""Under autocast, both passes run, and agree with fp32 as well as the reference does."""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ...core.cases import Case
from ..arguments.arguments import Arguments
from ..arguments.space import Space
from ..execution.variation import CallVariation, NoCase
from ..outline import Outline, Trust
from .relation import Planning, Relation

if TYPE_CHECKING:
    from ..examination import Examination


class Autocast(CallVariation):
    axis = "autocast"

    @property
    def phrase(self) -> str:
        return f"the forward pass runs under autocast to {self.value}"

    def trust(self, outline: Outline) -> Trust:
        return "likely"

    def edit(self, arguments: Arguments, space: Space) -> None:
        arguments.autocast = self.value

    def vet(self, examination: "Examination") -> None:
        if self.value == "bf16" and os.environ.get("TRITON_INTERPRET") == "1":
            raise NoCase  # Triton's interpreter computes it wrongly


def cases(planning: Planning) -> Iterator[Case]:
    for dtype in ("bf16", "fp16") if planning.dtype == "fp32" and not planning.outline.autocast else ():
        yield planning.plain.varied(Autocast(dtype), family="autocast")


RELATION = Relation(("autocast",), cases)

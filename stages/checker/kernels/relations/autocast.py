"""Under autocast, both passes run, and agree with fp32 as well as the reference does."""

import os
from collections.abc import Iterator

from ...core.cases import Case
from ..arguments.arguments import Arguments
from ..arguments.space import Space
from ..execution.variation import CallWay
from ..outline import Outline, Trust
from .relation import Planning, Relation


class Autocast(CallWay):
    label, phrase = "autocast", "the forward pass runs under autocast"

    def trust(self, outline: Outline) -> Trust:
        return "likely"

    def edit(self, arguments: Arguments, space: Space) -> None:
        # Triton's interpreter computes bf16 wrongly.
        arguments.autocast = "fp16" if os.environ.get("TRITON_INTERPRET") == "1" else "bf16"


def cases(planning: Planning) -> Iterator[Case]:
    if planning.dtype == "fp32" and not planning.outline.autocast:
        yield planning.plain.varied(Autocast(), family="autocast")


RELATION = Relation(("autocast",), cases)

"""It is right in a second backward pass, and whichever inputs and outputs have gradients."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING

import torch

from ...core.cases import UNMOVED, Case, Variation
from ..arguments.arguments import Arguments
from ..arguments.space import Space
from ..execution.call import Execution
from ..execution.variation import CallVariation, CallWay
from ..outline import Outline
from .relation import Planning, Relation

if TYPE_CHECKING:
    from ..reproducer import Script


class NoGrad(CallWay):
    label, phrase, growth = "no_grad", "gradients are switched off", UNMOVED

    def is_silent(self, outline: Outline) -> bool:
        return not outline.has_reference

    def clashes_with(self, other: Variation) -> bool:
        return isinstance(other, CallWay | OnlyOutput)

    def edit(self, arguments: Arguments, space: Space) -> None:
        arguments.wants_grad, arguments.trains_parameters = [], False

    def around_forward(self, call: Execution) -> AbstractContextManager[object]:
        return torch.no_grad()

    def write(self, script: "Script") -> None:
        script.before_forward.append("torch.set_grad_enabled(not unusual)")


class Twice(CallWay):
    label, phrase, growth, is_rare = "twice", "the backward pass runs a second time", UNMOVED, True

    def is_silent(self, outline: Outline) -> bool:
        return True

    @contextmanager
    def around_backward(self, call: Execution) -> Iterator[None]:
        call.propagate([seed.clone() for seed in call.seeds.values()], retain=True)
        yield

    def write(self, script: "Script") -> None:
        every = "[*leaves.values(), *function.parameters()]" if script.outline.is_module else "leaves.values()"
        script.before_backward += [
            "if unusual: torch.autograd.backward(outputs, [x.clone() for x in seeds.values()], retain_graph=True)",
            f"for leaf in {every}: leaf.grad = None",
        ]


class OnlyGrad(CallVariation):
    axis, growth = "only_grad", UNMOVED

    @property
    def phrase(self) -> str:
        return f"only {self.value} needs a gradient"

    def is_silent(self, outline: Outline) -> bool:
        return not outline.has_reference

    def edit(self, arguments: Arguments, space: Space) -> None:
        arguments.wants_grad = [name for name in arguments.wants_grad if name == self.value]
        arguments.trains_parameters = False


class OnlyOutput(CallVariation):
    axis, is_semantic = "only_output", True

    @property
    def phrase(self) -> str:
        return f"only {self.value} gets a gradient"

    def edit(self, arguments: Arguments, space: Space) -> None:
        arguments.only_output = self.value


def cases(planning: Planning) -> Iterator[Case]:
    plain, outputs = planning.plain, planning.first_call.differentiable
    inputs = [name for name, leaf in planning.outline.shapes.leaves.items() if leaf.grad]
    if outputs:
        yield plain.varied(Twice(), family="twice")
    if outputs and len(inputs) + planning.outline.is_module > 1:
        yield from (plain.varied(OnlyGrad(name), family="one_grad") for name in inputs)
    if len(outputs) > 1:
        yield from (plain.varied(OnlyOutput(name), family="one_output") for name in outputs)
    yield plain.varied(NoGrad(), family="no_grad")


RELATION = Relation(("twice", "one_grad", "one_output", "no_grad"), cases)

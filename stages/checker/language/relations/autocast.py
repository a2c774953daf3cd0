"""Autocast does not spoil long positions.

Each module's output is judged, since a model that is not trained yet attends so evenly that its logits hide it.
"""

import functools
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ..calls import comparable, logits
from ..traits import Traits
from .relation import Change, Changes, Inputs, Relation, Tensors, as_in_training

#: Here bf16 has only every eighth whole number.
_FAR = 2048
#: So that the length is no width of the model.
_SHORT_OF_IT = 9
#: Up to here bf16 has every whole number.
_EXACT = 256


class Far(Change):
    """A long row if that is cheap, and else a short one that is told its positions."""

    axis = "positions"

    @property
    def phrase(self) -> str:
        return f"positions reach {self.value:,}"

    def edit(self, inputs: Inputs, traits: Traits) -> None:
        if self.value <= traits.cheap_length or not traits.takes_positions:
            inputs.length = self.value
        else:
            inputs.options["first"] = self.value - inputs.length


def under_autocast(
    model: Any, tokens: Tensor, others: Tensor, unusual: bool, first: int = 0, **arguments: Any
) -> Tensors:
    """The last positions of every output that has an axis of time, in the order in which they are computed."""
    length = tokens.shape[1]
    outputs: dict[str, torch.Tensor] = {}

    def keep(name: str, module: Any, args: Any, result: Any) -> None:
        for index, value in enumerate(result if isinstance(result, tuple) else [result]):
            # With only two axes it may be an expert's, whose tokens come in any order.
            if torch.is_tensor(value) and value.is_floating_point() and value.ndim > 2 and length in value.shape[:-1]:
                last = value.movedim(list(value.shape).index(length), 0)[-16:].flatten(1)
                outputs.setdefault(f"output {index} of {name}" if index else f"output of {name}", comparable(last))

    hooks = [part.register_forward_hook(functools.partial(keep, name)) for name, part in model.named_modules() if name]
    if first:
        arguments["position_ids"] = torch.ones_like(tokens).cumsum(1) + (first - 1)
    try:
        with torch.autocast(tokens.device.type, torch.bfloat16, enabled=unusual):
            scores = logits(model, tokens, **arguments)[:, -16:]
    finally:
        for hook in hooks:
            hook.remove()
    return {**outputs, "logits": scores}


def cases(traits: Traits) -> list[Changes]:
    reach = min(_FAR, traits.most_positions if traits.takes_positions else traits.dear_length) - _SHORT_OF_IT
    is_short_by_design = reach + _SHORT_OF_IT == traits.most_positions and reach > traits.length
    return [(Far(reach),)] if reach > _EXACT or is_short_by_design else []


def near(inputs: Inputs, traits: Traits) -> Inputs:
    return replace(inputs, length=traits.length, options=as_in_training(traits))


RELATION = Relation(
    "autocast",
    "autocast at long positions",
    "autocast moves the {tensor} by {amount}",
    under_autocast,
    cases,
    options=as_in_training,
    has_one_row=True,
    arithmetic="bf16",
    control=near,
)

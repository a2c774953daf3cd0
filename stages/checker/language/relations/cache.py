"""Decoding with the cache gives the logits of a full pass."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from ..calls import decoded, logits
from ..traits import Traits
from .relation import BESIDE_AN_EDGE, Change, Changes, Inputs, Relation, Rows, Tensors, edges

STEPS = 2 * BESIDE_AN_EDGE - 1


class LongPrompt(Change):
    axis = "long_prompt"
    phrase = "the prompt itself is that long"

    def edit(self, inputs: Inputs, traits: Traits) -> None:
        inputs.options["steps"] = BESIDE_AN_EDGE - 1


class ShortPrompt(Change):
    """It is shorter than a convolution, and looks like a step of decoding."""

    axis = "short_prompt"
    phrase = "the prompt is one token"

    def edit(self, inputs: Inputs, traits: Traits) -> None:
        inputs.options["steps"] = inputs.length - 1


def step_by_step(model: Any, tokens: Tensor, others: Tensor, unusual: bool, steps: int) -> Tensors:
    prompt, mask = tokens.shape[1] - steps, torch.ones_like(tokens)
    if unusual:
        return {"logits": decoded(model, tokens, mask, prompt)}
    return {"logits": logits(model, tokens)[:, prompt - 1 : -1]}


def cases(traits: Traits) -> Iterator[Changes]:
    yield from [(), (Rows(traits.rows),), (ShortPrompt(),)]
    for edge in edges(traits):
        yield (edge,)
        if edge.target:
            yield from [(edge, Rows(traits.rows)), (edge, LongPrompt())]


RELATION = Relation(
    "cache",
    "the cache",
    "decoding with the cache is {amount} off a full pass",
    step_by_step,
    cases,
    options=lambda traits: {"steps": min(STEPS, traits.length - 2)},
    has_one_row=True,
    follows=("causality", "rows"),
)

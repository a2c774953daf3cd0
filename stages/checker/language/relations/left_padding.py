"""Padding on the left does not change what is generated. A plain pass would move the positions; `generate` does not."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from ..calls import decoded
from ..traits import Traits
from .relation import BESIDE_AN_EDGE, Changes, Relation, Rows, Tensors, edges


def after_padding(model: Any, tokens: Tensor, others: Tensor, unusual: bool, padding: int, steps: int) -> Tensors:
    """Only the first row is padded, and judged. The others make it a batch."""
    prompt, mask, pads = tokens.shape[1] - steps, torch.ones_like(tokens), min(5, tokens.shape[1] - steps - 1)
    if not unusual:
        return {"logits": decoded(model, tokens[:1, pads:], mask[:1, pads:], prompt - pads)}
    mask[0, :pads] = 0
    return {"logits": decoded(model, tokens.where(mask == 1, padding), mask, prompt)[:1]}


def cases(traits: Traits) -> Iterator[Changes]:
    yield from [(), (Rows(1),)]
    yield from ((edge,) for edge in edges(traits) if edge.target and edge.value + BESIDE_AN_EDGE <= traits.cheap_length)


RELATION = Relation(
    "left_padding",
    "left padding",
    "left padding moves the logits of `generate` by {amount}",
    after_padding,
    cases,
    options=lambda traits: {"padding": traits.padding, "steps": BESIDE_AN_EDGE + 1},
    follows=("masked", "rows", "causality", "cache"),
)

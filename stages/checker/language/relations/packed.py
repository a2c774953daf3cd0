"""Sequences that share a row, and whose positions each start at 0, do not see each other."""

from typing import Any

import torch
from torch import Tensor

from ..calls import logits
from ..traits import Traits
from .relation import Changes, Relation, Rows, Tensors, longest


def in_one_row(model: Any, tokens: Tensor, others: Tensor, unusual: bool) -> Tensors:
    """As in training, there is no cache. With one, transformers does not look for packed sequences."""
    parts = tokens.tensor_split([tokens.shape[1] // 4, 2 * tokens.shape[1] // 3], 1)
    positions = [torch.ones_like(part).cumsum(1) - 1 for part in parts]
    if unusual:
        return {"logits": logits(model, tokens, position_ids=torch.cat(positions, 1), use_cache=False)}
    apart = [logits(model, part, position_ids=at, use_cache=False) for part, at in zip(parts, positions, strict=True)]
    return {"logits": torch.cat(apart, 1)}


def cases(traits: Traits) -> list[Changes]:
    return [(), (Rows(traits.rows),), *longest(traits)]


RELATION = Relation(
    "packed",
    "packed sequences",
    "packing sequences into one row moves their logits by {amount}",
    in_one_row,
    cases,
    has_one_row=True,
    follows=("causality",),
)

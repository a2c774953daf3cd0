"""Sequences that share a row, and whose positions each start at 0, do not see each other."""

from typing import Any

import torch
from torch import Tensor

from ..calls import logits
from ..traits import Traits
from .relation import Change, Changes, Relation, Rows, Tensors, longest


class Apart(Change):
    """Only for short rows: a model may rightly cut a long one into chunks wherever its sequences start."""

    axis = "apart"
    phrase = "they are compared with passes of their own"


def in_one_row(model: Any, tokens: Tensor, others: Tensor, unusual: bool, apart: bool = False) -> Tensors:
    """As in training, there is no cache. With one, transformers does not look for packed sequences."""
    first, second = tokens.shape[1] // 4, 2 * tokens.shape[1] // 3
    parts = tokens.tensor_split([first, second], 1)
    positions = [torch.ones_like(part).cumsum(1) - 1 for part in parts]
    if unusual and apart:
        passes = [logits(model, parts[index], position_ids=positions[index], use_cache=False) for index in (1, 2)]
        return {"logits": torch.cat(passes, 1)}
    if unusual:
        tokens = torch.cat([others[:, :first], tokens[:, first:]], 1)
    return {"logits": logits(model, tokens, position_ids=torch.cat(positions, 1), use_cache=False)[:, first:]}


def cases(traits: Traits) -> list[Changes]:
    return [(), (Apart(),), (Rows(traits.rows), Apart()), *longest(traits)]


RELATION = Relation(
    "packed",
    "packed sequences",
    "sequences that are packed into one row move each other's logits by {amount}",
    in_one_row,
    cases,
    has_one_row=True,
    follows=("causality",),
)

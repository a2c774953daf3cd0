"""The other rows of a batch do not move a logit."""

from typing import Any

import torch
from torch import Tensor

from ..calls import logits
from ..traits import Traits
from .relation import Change, Changes, Relation, Tensors


class Alone(Change):
    axis = "alone"
    phrase = "they are left out"


def beside_other_rows(model: Any, tokens: Tensor, others: Tensor, unusual: bool, alone: bool = False) -> Tensors:
    if not unusual:
        return {"logits": logits(model, tokens)[[0, -1]]}
    if alone:
        return {"logits": torch.cat([logits(model, tokens[:1]), logits(model, tokens[-1:])])}
    first = logits(model, torch.cat([tokens[:1], others[1:]]))[0]
    last = logits(model, torch.cat([others[:-1], tokens[-1:]]))[-1]
    return {"logits": torch.stack([first, last])}


def cases(traits: Traits) -> list[Changes]:
    return [()] if traits.keeps_its_rows else [(), (Alone(),)]


RELATION = Relation(
    "rows", "other rows", "other rows of the batch move its logits by {amount}", beside_other_rows, cases
)

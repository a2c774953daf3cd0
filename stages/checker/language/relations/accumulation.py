"""The loss and the gradients of a batch are those of its parts, which have unequal numbers of ignored labels."""

from typing import Any

import torch
from torch import Tensor

from ..calls import take_gradients
from ..traits import Traits
from .relation import Change, Changes, Relation, Tensors, as_in_training


class Counted(Change):
    axis = "counted"
    phrase = "each part is given `num_items_in_batch`, as the Trainer does"


def in_parts(
    model: Any, tokens: Tensor, others: Tensor, unusual: bool, counted: bool = False, **arguments: Any
) -> Tensors:
    """Each row's first label is ignored, so the counts are the same whether or not the model shifts its labels."""
    labels, length = tokens.clone(), tokens.shape[1]
    for row in range(len(tokens)):
        labels[row, : 1 + row * length // len(tokens)] = -100
    counts, losses = (labels != -100).sum(1), []
    for part in [slice(0, 1), slice(1, None)] if unusual else [slice(None)]:
        if unusual and counted:
            loss = model(input_ids=tokens[part], labels=labels[part], num_items_in_batch=counts.sum(), **arguments).loss
        else:
            loss = model(input_ids=tokens[part], labels=labels[part], **arguments).loss * (
                counts[part].sum() / counts.sum()
            )
        loss.backward()
        losses.append(loss.detach())
    return {"loss": torch.stack(losses).sum(), "gradients": take_gradients(model)}


def cases(traits: Traits) -> list[Changes]:
    return [(), (Counted(),)] if traits.takes_item_count else [()]


RELATION = Relation(
    "accumulation",
    "a batch against its parts",
    "accumulating a batch in parts moves its {tensor} by {amount}",
    in_parts,
    cases,
    options=as_in_training,
    follows=("rows",),
    has_gradients=True,
)

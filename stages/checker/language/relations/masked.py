"""The tokens under a mask do not move a logit."""

from typing import Any

from torch import Tensor

from ..calls import logits, padding_mask
from ..traits import Traits
from .relation import Change, Changes, Relation, Rows, Tensors, longest


class Gap(Change):
    """As when the padded turns of a conversation are joined."""

    axis = "gap"
    phrase = "they lie inside a row"
    is_rare = True


def with_other_padding(model: Any, tokens: Tensor, others: Tensor, unusual: bool, gap: bool = False) -> Tensors:
    mask = padding_mask(tokens)
    if gap:
        mask[:, 0], mask[:, tokens.shape[1] // 2] = 1, 0
    given = tokens.where(mask == 1, others) if unusual else tokens
    return {"logits": logits(model, given, attention_mask=mask)[mask == 1]}


def cases(traits: Traits) -> list[Changes]:
    return [(), *([] if traits.keeps_its_rows else [(Rows(1),)]), (Gap(),), *longest(traits)]


RELATION = Relation("masked", "masked tokens", "masked tokens move its logits by {amount}", with_other_padding, cases)

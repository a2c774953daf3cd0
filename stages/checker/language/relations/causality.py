"""Later tokens do not move a logit."""

from typing import Any

import torch
from torch import Tensor

from ..calls import logits, padding_mask
from ..traits import Traits
from .relation import Changes, Masked, Relation, Tensors, longest


def before_other_tokens(model: Any, tokens: Tensor, others: Tensor, unusual: bool, masked: bool = False) -> Tensors:
    """With a mask, attention often takes another path. The cuts are odd, so that they fall inside any block."""
    length, mask = tokens.shape[1], padding_mask(tokens) if masked else torch.ones_like(tokens)
    arguments = {"attention_mask": mask} if masked else {}
    cuts = sorted({1, length // 2 | 1, length - 1})
    if unusual:
        passes = [logits(model, torch.cat([tokens[:, :cut], others[:, cut:]], 1), **arguments) for cut in cuts]
    else:
        passes = [logits(model, tokens, **arguments)] * len(cuts)
    earlier = [scores[:, :cut][mask[:, :cut] == 1] for scores, cut in zip(passes, cuts, strict=True)]
    return {"logits": torch.cat(earlier)}


def cases(traits: Traits) -> list[Changes]:
    return [(), *([] if "masked" in traits.lacks else [(Masked(),)]), *longest(traits)]


RELATION = Relation(
    "causality",
    "later tokens",
    "later tokens move its earlier logits by {amount}",
    before_other_tokens,
    cases,
    has_one_row=True,
)

"""Eager and SDPA attention agree."""

from typing import Any

import torch
from torch import Tensor

from ....internals.hugging_face import attention_of, from_config
from ..calls import logits, padding_mask
from ..traits import Traits
from .relation import Changes, Masked, Relation, Tensors, longest


def with_attention(model: Any, attention: str) -> Any:
    """The model itself if it can be switched. Some choose their classes as they are built, and so get a twin."""
    if hasattr(model, "set_attn_implementation"):
        model.set_attn_implementation(attention)
    if attention_of(model) == attention:
        return model
    twin = from_config(type(model), model.config, attention).eval()
    given = dict([*model.named_parameters(remove_duplicate=False), *model.named_buffers(remove_duplicate=False)])
    for name, tensor in [*twin.named_parameters(), *twin.named_buffers()]:
        tensor.data = given[name].data
    return twin


def with_sdpa(model: Any, tokens: Tensor, others: Tensor, unusual: bool, masked: bool = False) -> Tensors:
    mask, before = padding_mask(tokens) if masked else torch.ones_like(tokens), attention_of(model)
    try:
        switched = with_attention(model, "sdpa" if unusual else "eager")
        return {"logits": logits(switched, tokens, **{"attention_mask": mask} if masked else {})[mask == 1]}
    finally:
        with_attention(model, before)


def cases(traits: Traits) -> list[Changes]:
    return [(), (Masked(),), *longest(traits)]


RELATION = Relation(
    "attention",
    "eager against SDPA attention",
    "its logits with SDPA are {amount} off those with eager attention",
    with_sdpa,
    cases,
    follows=("causality", "masked"),
)

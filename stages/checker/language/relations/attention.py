"""Eager and SDPA attention agree."""

from typing import Any

import torch
from torch import Tensor

from ....internals.hugging_face import attention_of, from_config
from ..calls import logits, padding_mask
from ..traits import Traits
from .relation import Changes, Masked, Relation, Tensors, longest


def switch(model: Any, attention: str) -> bool:
    if hasattr(model, "set_attn_implementation"):
        model.set_attn_implementation(attention)
    return attention_of(model) == attention


def twin_of(model: Any, attention: str) -> Any:
    """Some models choose their classes as they are built. The twin shares the weights."""
    twin = from_config(type(model), model.config, attention).eval()
    given, own = (dict([*each.named_parameters(), *each.named_buffers()]) for each in (model, twin))
    if {name for name, _ in model.named_parameters()} - own.keys() or own.keys() - given.keys():
        raise NotImplementedError("its config does not describe it, and it cannot be switched")
    for name, tensor in own.items():
        tensor.data = given[name].data
    return twin


def with_sdpa(model: Any, tokens: Tensor, others: Tensor, unusual: bool, masked: bool = False) -> Tensors:
    attention, before = "sdpa" if unusual else "eager", attention_of(model)
    mask = padding_mask(tokens) if masked else torch.ones_like(tokens)
    arguments = {"attention_mask": mask} if masked else {}
    try:
        can_switch = all(switch(model, each) for each in ("eager", "sdpa", attention))
        return {"logits": logits(model if can_switch else twin_of(model, attention), tokens, **arguments)[mask == 1]}
    finally:
        switch(model, before)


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

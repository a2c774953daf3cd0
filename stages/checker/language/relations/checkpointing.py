"""Activation checkpointing leaves the loss and the gradients as they were."""

from typing import Any

import torch
from torch import Tensor

from ..calls import padding_mask, take_gradients
from ..traits import Traits
from .relation import Changes, Masked, Relation, Tensors


def with_checkpointing(model: Any, tokens: Tensor, others: Tensor, unusual: bool, masked: bool = False) -> Tensors:
    """In training mode, so dropout must draw the same numbers when the pass is repeated."""
    mask = padding_mask(tokens) if masked else torch.ones_like(tokens)
    # No token is predicted from padding, whose logits mean nothing.
    labels = tokens.where((mask == 1) & (mask.roll(1, 1) == 1), -100)
    model.train()
    model.gradient_checkpointing_enable() if unusual else model.gradient_checkpointing_disable()
    try:
        torch.manual_seed(0)
        loss = model(input_ids=tokens, attention_mask=mask, labels=labels).loss
        loss.backward()
    finally:
        model.gradient_checkpointing_disable()
        model.eval()
    return {"loss": loss.detach(), "gradients": take_gradients(model)}


def cases(traits: Traits) -> list[Changes]:
    return [(), (Masked(),)] if traits.cheap_length >= 256 else [(Masked(),)]


RELATION = Relation(
    "checkpointing",
    "activation checkpointing",
    "activation checkpointing moves its {tensor} by {amount}",
    with_checkpointing,
    cases,
    has_gradients=True,
)

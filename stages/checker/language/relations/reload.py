"""A model that is saved and loaded again gives the same logits."""

import tempfile
from typing import Any

import torch
from torch import Tensor

from ....internals.hugging_face import attention_of
from ..calls import logits
from .relation import Relation, Tensors


def after_reloading(model: Any, tokens: Tensor, others: Tensor, unusual: bool) -> Tensors:
    if not unusual:
        return {"logits": logits(model, tokens)}
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        twin = type(model).from_pretrained(folder, torch_dtype=model.dtype, attn_implementation=attention_of(model))
        twin, buffers = twin.to(tokens.device).eval(), dict(model.named_buffers())
        # A cast of the whole model has also rounded its tables, such as rotary frequencies. Loading makes them anew.
        for name, table in twin.named_buffers():
            own = buffers.get(name, table)
            if any(torch.equal(table.to(narrow).to(own.dtype), own) for narrow in (torch.bfloat16, torch.float16)):
                table.data = own.data
        return {"logits": logits(twin, tokens)}


RELATION = Relation(
    "reload", "saving and loading", "saving and loading it moves its logits by {amount}", after_reloading
)

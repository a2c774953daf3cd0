"""One process's working copy of the model."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from ...internals import hugging_face
from ...internals.compiler import uncompiled
from ...internals.switches import without_tf32
from ..kernels.arguments.recipes import DTYPES
from ..kernels.sources import modules
from ..kernels.sources.inputs import FLOAT_DTYPES
from ..kernels.subject import Unusable
from ..numerics.rounding import jittered, roundoff
from . import traits
from .calls import draw_tokens, move_constants
from .own_modules import OwnModule, wrapped
from .relations.relation import Inputs, Relation, Tensors
from .subject import Subject

_NAMES = {DTYPES[name]: name for name in FLOAT_DTYPES}


def built(subject: Subject, seed: int) -> Any:
    """Without torch.compile, which would start anew for each shape."""
    if isinstance(subject.origin, nn.Module):
        module = uncompiled(subject.origin)
        return modules.copied(module) if subject.is_borrowed else module
    return uncompiled(modules.build(subject.origin, subject.options, seed))


def cast(model: Any, dtype: torch.dtype) -> None:
    """Unlike `to`, it keeps the tensors themselves, so it can be undone. Reproducers quote this function."""
    for tensor in [*model.parameters(), *model.buffers()]:
        if tensor.is_floating_point() and tensor.itemsize > 1:
            tensor.data = tensor.data.to(dtype)


def made_ready(model: Any, device: str) -> Any:
    """Reproducers quote this function."""
    move_constants(model)
    for weight in model.parameters():
        weight.requires_grad, weight.grad = weight.is_floating_point(), None
    return model.to(device).eval()


def _dtype_of(module: nn.Module) -> str:
    for tensors in (module.parameters(), module.buffers()):
        if floats := [tensor for tensor in tensors if tensor.dtype in _NAMES]:
            return _NAMES[max(floats, key=Tensor.numel).dtype]
    raise Unusable("it has no weights in fp32, bf16 or fp16")


class Model:
    def __init__(self, subject: Subject, module: nn.Module, device: str, seed: int) -> None:
        self.subject, self.device, self.seed = subject, device, seed
        self.own: OwnModule | None = None
        if subject.timeline:
            self.own = OwnModule(module, list(subject.call.args), subject.call.kwargs, subject.timeline)
            self.module = made_ready(wrapped(module, self.own.arguments, self.own.layout), device)
            self.traits = self.own.traits(self.module, _dtype_of(self.module), device)
        elif hugging_face.is_causal_language_model(module):
            self.module = made_ready(module, device)
            self.traits = traits.of_language_model(module, _dtype_of(module), device)
        else:
            kind = type(module).__name__
            raise Unusable(f"a {kind} is no causal language model of transformers, so describe its arguments")

    @contextmanager
    def in_dtype(self, dtype: str) -> Iterator[None]:
        """Afterwards it is as it was, whatever a pass in training mode did to its buffers."""
        weights = [(weight, weight.data) for weight in self.module.parameters()]
        buffers = [(buffer, buffer.data) for buffer in self.module.buffers()]
        for buffer, data in buffers:
            buffer.data = data.clone()
        try:
            if dtype != self.traits.dtype:
                cast(self.module, DTYPES[dtype])
            with without_tf32(self.device):
                yield
        finally:
            self.module.zero_grad()
            for tensor, data in [*weights, *buffers]:
                tensor.data = data

    def tokens(self, inputs: Inputs, draw: int) -> Tensor:
        """A case's tokens and the others. They are made up, so they may be shown."""
        shape = [2, inputs.rows, inputs.length]
        drawn = draw_tokens(self.traits.vocabulary, list(self.traits.special), shape, self.seed + draw)
        return drawn.to(self.device)

    def run(self, relation: Relation, inputs: Inputs, draw: int, *, unusual: bool) -> Tensors:
        tokens, others = self.tokens(inputs, draw)
        torch.manual_seed(self.seed)
        return relation.run(self.module, tokens, others, unusual, **inputs.options)

    @contextmanager
    def rounding(self, unit: float, seed: int) -> Iterator[None]:
        """Each module's result moves by up to one rounding, which shows how far this model carries such errors."""
        source = torch.Generator(self.device).manual_seed(seed)
        wide = torch.float32 if unit > roundoff(torch.float32) else torch.float64

        def move(value: Any) -> Any:
            if type(value) is tuple:
                return tuple(map(move, value))
            if not isinstance(value, Tensor) or not value.is_floating_point() or value.device.type != self.device:
                return value
            # A mask holds the least number, which must not become infinite.
            limits = torch.finfo(value.dtype)
            return jittered(value.to(wide), unit, source).clamp(limits.min, limits.max).to(value.dtype)

        # On all modules, as a relation may build a twin.
        with nn.modules.module.register_module_forward_hook(lambda _, args, result: move(result)):
            yield

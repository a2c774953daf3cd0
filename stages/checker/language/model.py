"""One process's working copy of the model."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from ...internals import hugging_face
from ...internals.switches import without_tf32
from ..kernels.arguments.recipes import DTYPES
from ..kernels.sources import modules
from ..kernels.sources.inputs import FLOAT_DTYPES
from ..kernels.subject import Unusable
from ..numerics.rounding import jittered
from . import traits
from .calls import draw_tokens, move_constants
from .relations.relation import Inputs, Relation, Tensors
from .subject import Subject

_NAMES = {DTYPES[name]: name for name in FLOAT_DTYPES}


class NoLanguageModel(Unusable):
    pass


def cast(model: Any, dtype: torch.dtype) -> None:
    """As loading in that dtype would: tables such as rotary frequencies are not narrowed. Reproducers quote this."""
    saved = set(model.state_dict())
    for name, tensor in [*model.named_parameters(), *model.named_buffers()]:
        if tensor.is_floating_point() and tensor.itemsize > 1 and (name in saved or dtype == torch.float32):
            tensor.data = tensor.data.to(dtype)


def made_ready(model: Any, device: str) -> Any:
    """Reproducers quote this function."""
    move_constants(model)
    for weight in model.parameters():
        weight.requires_grad, weight.grad = weight.is_floating_point(), None
    return model.to(device).eval()


class Model:
    def __init__(self, subject: Subject, device: str, seed: int) -> None:
        self.subject, self.device, self.seed = subject, device, seed
        module = self._built()
        if not hugging_face.is_causal_language_model(module):
            raise NoLanguageModel(
                f"a {type(module).__name__} is no causal language model of transformers, so describe its arguments"
            )
        self.module = made_ready(module, device)
        weights = [weight for weight in module.parameters() if weight.dtype in _NAMES]
        if not weights:
            raise Unusable("it has no weights in fp32, bf16 or fp16")
        self.traits = traits.of_language_model(module, _NAMES[max(weights, key=Tensor.numel).dtype], device)

    def _built(self) -> nn.Module:
        origin = self.subject.origin
        if isinstance(origin, nn.Module):
            return modules.copied(origin) if self.subject.is_borrowed else origin
        return modules.build(origin, self.subject.options, self.seed)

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

        def move(value: Any) -> Any:
            if type(value) is tuple:
                return tuple(map(move, value))
            if not isinstance(value, Tensor) or not value.is_floating_point() or value.device.type != self.device:
                return value
            # A mask holds the least number, which must not become infinite.
            limits = torch.finfo(value.dtype)
            return jittered(value.double(), unit, source).clamp(limits.min, limits.max).to(value.dtype)

        with ExitStack() as stack:
            for part in self.module.modules():
                stack.enter_context(part.register_forward_hook(lambda _, args, result: move(result)))
            yield

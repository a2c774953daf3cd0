"""The one training step."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from jobrunner.api import Failed
from jobrunner.sdk import refs

from ..checker.optimizers.any_optimizer import AnyOptimizer, set_mode
from ..internals.launches import untuned
from .build import new_optimizer
from .settings import Method, Workload

#: Inputs and targets.
Batch = tuple[Tensor, Tensor]


def _require_inputs_and_targets(model: nn.Module) -> None:
    signature = inspect.signature(model.forward)
    try:
        signature.bind("inputs", "targets")
    except TypeError:
        found = ", ".join(signature.parameters)
        raise Failed(
            f"the model needs a forward(inputs, targets) that returns the loss, not forward({found})"
        ) from None


class Learner:
    """A model and its optimizer. `forward` and `optimize` may be replaced by compiled forms of themselves."""

    optimizer: AnyOptimizer
    optimize: Callable[[], Any]

    def __init__(self, model: nn.Module, workload: Workload, method: Method, device: str) -> None:
        self.model, self.workload, self.method, self.device = model, workload, method, device
        self.forward: Callable[..., Any] = model
        self.weights = list(model.parameters())
        self._has_updated = False

    def attach_optimizer(self) -> str | None:
        """Returns a note for the reader, if there is one."""
        with untuned():
            self.optimizer, note = new_optimizer(self.model, self.workload, self.method)
        self.optimize = self.optimizer.step
        if self.method.release:
            # Kept, in case the hooks live only as long as their handle.
            self._release = refs.load(self.method.release)(self.model, self.optimizer)
        return note

    @contextmanager
    def final_weights(self) -> Iterator[None]:
        """For scoring and saving. A schedule-free optimizer trains other weights than those it ends with."""
        set_mode(self.optimizer, "eval")
        with untuned():
            yield
        set_mode(self.optimizer, "train")

    def loss(self, batch: Batch, eager: bool = False) -> Tensor:
        enabled = self.workload.autocast and self.device == "cuda"
        # A CUDA graph cannot hold autocast's cache of weights.
        with torch.autocast(self.device, torch.bfloat16, enabled=enabled, cache_enabled=False):
            try:
                loss = self.model(*batch) if eager else self.forward(*batch)
            except TypeError:
                _require_inputs_and_targets(self.model)
                raise
        if not isinstance(loss, Tensor) or loss.dim():
            found = f"a tensor of shape {tuple(loss.shape)}" if isinstance(loss, Tensor) else f"a {type(loss).__name__}"
            raise Failed(f"the model's forward(inputs, targets) must return the loss as a scalar tensor, not {found}")
        return loss

    def backward(self, batches: Sequence[Batch]) -> Tensor:
        """Accumulates the gradients of the batches' mean loss, and returns that loss."""
        shares = []
        for batch in batches:
            share = self.loss(batch) / len(batches)
            share.backward()
            shares.append(share.detach().float())
        return torch.stack(shares).sum()

    def gradients(self) -> list[Tensor]:
        return [weight.grad for weight in self.weights if weight.grad is not None]

    def clip(self, limit: float | None) -> Tensor:
        """Returns the gradients' norm before clipping: zero if they were released."""
        gradients = self.gradients()
        norm = nn.utils.get_total_norm(gradients) if gradients else torch.zeros((), device=self.device)
        if limit:
            nn.utils.clip_grads_with_norm_(self.weights, limit, norm)
        return norm.float()

    def update(self) -> None:
        if not self.method.release:  # which has updated each weight during the backward pass
            # The first update makes the optimizer's state, with kernels that no timed step may run again.
            with nullcontext() if self._has_updated else untuned():
                self.optimize()
        self._has_updated = True
        self.drop_gradients()

    def drop_gradients(self) -> None:
        for weight in self.weights:
            weight.grad = None

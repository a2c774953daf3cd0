"""Training steps that never make the host wait for the GPU."""

import os
from collections.abc import Sequence

import torch
from torch import Tensor

from jobrunner.api import Failed

from ..checker.optimizers.any_optimizer import set_option
from ..internals.switches import set_deterministic
from ..shared.devices import is_cuda_broken
from ..workload.learner import Batch, Learner
from .settings import Arm, Params

_GRAPH_WARMUP_PASSES = 2
_BLOW_UP = 2


def set_determinism(params: Params) -> None:
    if params.deterministic:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        set_deterministic(True)


def seed_step(seed: int, step: int, device: str) -> None:
    """Dropout then depends on the step alone, so a resumed run and a replay draw the same numbers."""
    mixed = seed * 1_000_003 + step
    torch.default_generator.manual_seed(mixed)
    if device == "cuda":
        torch.cuda.default_generators[torch.cuda.current_device()].manual_seed(mixed)


def wants_graph(params: Params, arm: Arm, device: str) -> bool:
    """By default, a CUDA graph is used only where every step is known to launch the same kernels."""
    if arm.cuda_graph is not None:
        return arm.cuda_graph
    return device == "cuda" and arm.compile == "eager" and not (arm.release or params.model.factory or params.batches)


class Stepper:
    """The host learns of a NaN some steps late. So the device keeps `last_good_state`: a copy of the weights and
    buffers, which is refreshed before each step until one has a loss or a gradient that is not finite."""

    def __init__(self, learner: Learner, params: Params, arm: Arm, graphed: bool) -> None:
        self._learner, self._params, self._arm, self._graphed = learner, params, arm, graphed
        self._rates = [float(group["lr"]) for group in learner.optimizer.param_groups]
        self._all_finite = torch.ones((), dtype=torch.bool, device=learner.device)
        self._latest: Tensor | None = None
        self._graph: torch.cuda.CUDAGraph | None = None
        self._named_weights: dict[str, Tensor] = dict(learner.model.named_parameters())
        self._has_buffers = any(True for _ in learner.model.buffers())
        self.last_good_state = {name: tensor.detach().clone() for name, tensor in self._state().items()}

    def _state(self) -> dict[str, Tensor]:
        if not self._has_buffers:
            return self._named_weights
        # Asked anew each time, as a module may replace a buffer.
        return {**self._named_weights, **dict(self._learner.model.named_buffers())}

    def step(self, step: int, batches: Sequence[Batch]) -> Tensor:
        """Returns the loss and the gradient norm, on the device."""
        if self._arm.schedule:
            factor = self._params.lr_factor(step)
            for group, rate in zip(self._learner.optimizer.param_groups, self._rates, strict=True):
                set_option(group, "lr", rate * factor)
        self._latest = self._run_graph(batches) if self._graphed else self._differentiate(batches)
        self._learner.update()
        return self._latest

    def has_blown_up(self, first_loss: float) -> bool:
        """Whether a step was not finite, or the latest has several times the first loss. It waits for the GPU."""
        if self._latest is None or is_cuda_broken():
            return False
        return not self._all_finite or float(self._latest[0]) > _BLOW_UP * abs(first_loss)

    def _differentiate(self, batches: Sequence[Batch]) -> Tensor:
        with torch.no_grad():
            for name, tensor in self._state().items():
                kept = self.last_good_state.get(name)
                if kept is not None and kept.shape == tensor.shape:
                    torch.where(self._all_finite, tensor, kept, out=kept)
        figures = torch.stack([self._learner.backward(batches), self._learner.clip(self._params.clip)])
        self._all_finite &= figures.isfinite().all()
        return figures

    def _capture(self, batches: Sequence[Batch]) -> torch.cuda.CUDAGraph:
        """Forward, backward and clipping. The optimizer under audit stays outside, as its users run it."""
        self._inputs = [(inputs.clone(), targets.clone()) for inputs, targets in batches]
        random_state, stream = torch.cuda.get_rng_state(), torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream), torch.no_grad():
            buffers = [(buffer, buffer.clone()) for buffer in self._learner.model.buffers()]
            for _ in range(_GRAPH_WARMUP_PASSES):
                with torch.enable_grad():
                    self._learner.backward(self._inputs[:1])
                self._learner.drop_gradients()
            for buffer, before in buffers:
                buffer.copy_(before)
        torch.cuda.current_stream().wait_stream(stream)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=stream):
            self._figures = self._differentiate(self._inputs)
        torch.cuda.set_rng_state(random_state)
        self._gradients = [weight.grad for weight in self._learner.weights]
        self._addresses = [weight.data_ptr() for weight in self._learner.weights]
        return graph

    def _run_graph(self, batches: Sequence[Batch]) -> Tensor:
        self._graph = self._graph or self._capture(batches)
        if [weight.data_ptr() for weight in self._learner.weights] != self._addresses:
            raise Failed(
                "the optimizer moves weights to new memory, out of a CUDA graph's sight; set `cuda_graph: false`"
            )
        for fixed, batch in zip(self._inputs, batches, strict=True):
            for into, tensor in zip(fixed, batch, strict=True):
                if into.shape != tensor.shape:
                    raise Failed("the batches change shape, which a CUDA graph cannot follow; set `cuda_graph: false`")
                into.copy_(tensor)
        self._graph.replay()
        for weight, gradient in zip(self._learner.weights, self._gradients, strict=True):
            weight.grad = gradient
        return self._figures.clone()

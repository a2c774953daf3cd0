"""An optimizer under audit, its reference and its simulator, each ready to step on given gradients."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn import Parameter

from jobrunner.sdk.refs import load

from ...shared.devices import TORCH_NAMES
from .. import Optimizer, Variant

Role = Literal["candidate", "truth", "simulator", "narrow"]
Gradients = Sequence[Tensor | None]
MASTER = "master"
# Weights of the order of the update, so that neither hides in the other's rounding.
_WEIGHTS_PER_UPDATE = 20


@dataclass
class Run:
    params: list[Parameter]
    optimizer: torch.optim.Optimizer
    read_state: Callable[[torch.optim.Optimizer, Parameter], dict[str, Any]] | None
    steps: int = 0
    #: Whether gradients keep the strides they come with. Otherwise they take the parameter's, as in autograd.
    own_strides: bool = False

    def give(self, grads: Gradients) -> None:
        for param, grad in zip(self.params, grads, strict=True):
            if grad is None:
                param.grad = None
            else:
                like = grad if self.own_strides else param
                param.grad = torch.empty_like(like, dtype=param.dtype, device=param.device).copy_(grad)

    def step(self, grads: Gradients) -> None:
        self.give(grads)
        self.steps += 1
        # Stochastic rounding must draw the same numbers in a resumed run as in an unbroken one.
        torch.default_generator.manual_seed(self.steps)
        if self.params[0].is_cuda:
            torch.cuda.manual_seed(self.steps)
        self.optimizer.step()

    def state(self, param: Parameter) -> dict[str, Any]:
        """A copy on the CPU, with the weights at their full precision under MASTER."""
        state = self.read_state(self.optimizer, param) if self.read_state else self.optimizer.state.get(param, {})
        return {
            key: value.detach().to("cpu", copy=True) if isinstance(value, Tensor) else value
            for key, value in {MASTER: param, **state}.items()
        }

    def weights(self) -> list[Tensor]:
        return [self.state(param)[MASTER].double() for param in self.params]


class Subject:
    def __init__(self, spec: Optimizer, variant: Variant, device: str, seed: int) -> None:
        self.spec, self.variant, self.device, self.seed = spec, variant, device, seed
        self.dtype: torch.dtype = getattr(torch, TORCH_NAMES[variant.dtype])

    @cached_property
    def yardstick(self) -> Role:
        """Whose error a correct candidate may have too: the method's, or else that of plain rounding."""
        return "simulator" if self.spec.simulator else "narrow"

    def start(
        self,
        role: Role,
        weights: Sequence[Tensor],
        *,
        groups: Callable[[list[Parameter]], list[Any]] = list,
        frozen: Sequence[int] = (),
        **options: Any,
    ) -> Run:
        """Only the candidate runs on the device. `narrow` is the reference at the candidate's dtype."""
        spec, variant = self.spec, self.variant
        factory, dtype, own_options = {
            "candidate": (spec.candidate, self.dtype, variant.candidate_options),
            "truth": (spec.reference, torch.float64, {}),
            "narrow": (spec.reference, self.dtype, {}),
            "simulator": (spec.simulator or "", torch.float32, variant.simulator_options),
        }[role]
        device = self.device if role == "candidate" else "cpu"
        params = [Parameter(w.to(device, dtype, copy=True), index not in frozen) for index, w in enumerate(weights)]
        optimizer = load(factory)(groups(params), **{**spec.options, **own_options, **options})
        return Run(params, optimizer, load(spec.state) if spec.state and role == "candidate" else None)

    def random(self, purpose: str, *shape: int, scale: float = 1.0) -> Tensor:
        """Already rounded to the candidate's dtype, so that every role starts from the same numbers."""
        source = torch.Generator().manual_seed(zlib.crc32(f"{self.seed} {purpose} {shape}".encode()))
        return (torch.randn(shape, generator=source) * scale).to(self.dtype)

    def initial(self, *shape: int, gradient_scale: float = 1.0) -> Tensor:
        trial = self.start("truth", [torch.zeros(8, 8)])
        trial.step([self.random("trial", 8, 8, scale=gradient_scale)])
        update = float(trial.weights()[0].square().mean().sqrt())
        return self.random("weights", *shape, scale=_WEIGHTS_PER_UPDATE * update or 1.0)

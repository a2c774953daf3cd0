"""One variant of an optimizer with its callables loaded, and the ways in which it and its references are built."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn import Parameter

from .any_optimizer import AnyOptimizer, construct, keywords_of
from .audit import Audit
from .scenario import Scenario

#: `truth` is the reference in float64, and `rounded` the reference at the candidate's dtype.
Side = Literal["candidate", "truth", "rounded", "simulator"]
#: In a parameter's state, the weights at their full precision.
MASTER = "master"
_FIRST_NAMES = ("embed_tokens.weight", "norm.weight", "lm_head.weight", "layers.0.self_attn.q_proj.weight")


@dataclass(frozen=True)
class Observation:
    """What a run did, on the CPU."""

    #: How far each parameter has moved, in float64.
    updates: list[Tensor]
    #: The largest decay rate among its options, such as Adam's second beta.
    slowest_rate: float
    #: The tensors that it holds for the last parameter, by name.
    state_keys: list[str]
    changed_gradients: int = 0
    kept_gradients: bool = False

    @property
    def flat(self) -> Tensor:
        return torch.cat([update.flatten() for update in self.updates])

    @property
    def is_finite(self) -> bool:
        return bool(self.flat.isfinite().all())


def first_seed(seed: int) -> int:
    return zlib.crc32(str(seed).encode())


def parameter_names(shapes: Sequence[Sequence[int]]) -> list[str]:
    """Llama's, for a factory that sorts parameters by name. Such a factory's runs begin with one of each kind."""
    kinds = {0: "input_layernorm", 1: "input_layernorm", 2: "mlp.up_proj"}
    names = [f"layers.{index}.{kinds.get(len(shape), 'conv')}.weight" for index, shape in enumerate(shapes)]
    return [*_FIRST_NAMES, *names[len(_FIRST_NAMES) :]][: len(shapes)]


class Subject:
    def __init__(self, audit: Audit, callables: Mapping[str, Callable[..., Any]]) -> None:
        self.audit, self.callables = audit, callables
        self.dtype: torch.dtype = getattr(torch, audit.dtype)
        self.first_seed = first_seed(audit.seed)
        #: Whose error a correct candidate may have too: the method's, or else that of plain rounding.
        self.baseline: Side = "simulator" if audit.has("simulator") else "rounded"
        #: Whose options the plan is made from.
        self.model: Side = "truth" if audit.has("reference") else "candidate"
        #: A factory that is written for `train` expects groups, where a class also takes bare parameters.
        self.takes_groups = any({"groups", "names"} & keywords_of(each).keys() for each in callables.values())
        self.observations: dict[tuple[Side, str], Observation] = {}
        self.is_repeatable: bool | None = None

    def factory(self, side: Side) -> Callable[..., Any]:
        return self.callables["reference" if side in ("truth", "rounded") else side]

    def given_options(self, side: Side) -> dict[str, Any]:
        return self.audit.options_of(side, Scenario())

    def place(self, side: Side, values: Tensor) -> Tensor:
        """A copy as that side takes it. Only the candidate runs on the device."""
        dtype = {"truth": torch.float64, "simulator": torch.float32}.get(side, self.dtype)
        device = self.audit.device if side == "candidate" else "cpu"
        # Waiting for each copy would cost a turn at the GPU, which all the workers share.
        return values.to(device, dtype, copy=True, non_blocking=values.is_cpu)

    def build(self, side: Side, params: list[Parameter], scenario: Scenario) -> AnyOptimizer:
        groups: list[Any] = [{"params": list(params)}] if self.takes_groups else list(params)
        if scenario.own_group:
            groups = [{"params": params[:-1]}, {"params": params[-1:], **scenario.own_group}]
        names = dict(zip(params, parameter_names([param.shape for param in params]), strict=True))
        return construct(self.factory(side), groups, names, self.audit.options_of(side, scenario))

    def read_state(self, side: Side, optimizer: AnyOptimizer, param: Parameter) -> dict[str, Any]:
        """A copy on the CPU, under the reference's keys, with the weights under MASTER."""
        if side == "candidate" and self.audit.has("state"):
            state = self.callables["state"](optimizer, param)
        else:
            state = optimizer.state.get(param, {})
        return {
            key: value.detach().to("cpu", copy=True) if isinstance(value, Tensor) else value
            for key, value in {MASTER: param, **state}.items()
        }

    def read_weights(self, side: Side, optimizer: AnyOptimizer, param: Parameter) -> Tensor:
        """In float64, as exactly as that side shows them."""
        weights = param.detach()
        if side == "candidate" and self.audit.has("state"):
            weights = self.callables["state"](optimizer, param).get(MASTER, weights).detach()
        elif side == "simulator" and not self.audit.has("state"):
            weights = weights.to(self.dtype)  # the candidate's can be seen no more finely than this
        return weights.to("cpu", torch.float64, copy=True)

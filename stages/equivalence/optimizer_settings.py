"""The job keys of an optimizer in the `equivalence` stage. The runner imports this: no torch here."""

from dataclasses import dataclass, field
from typing import Any

from jobrunner.sdk.params import Ref, Settings

from ..shared.devices import Dtype


@dataclass(frozen=True)
class Variant(Settings):
    #: The dtype of the weights and gradients.
    dtype: Dtype = "fp32"
    #: More keywords for candidate, reference and simulator.
    options: dict[str, Any] = field(default_factory=dict)
    #: Keywords for the candidate alone.
    candidate_options: dict[str, Any] = field(default_factory=dict)
    #: Keywords for the simulator alone.
    simulator_options: dict[str, Any] = field(default_factory=dict)
    #: Whether updates below 16-bit rounding must add up; inferred by default.
    keeps_small_updates: bool | None = None
    #: Also try over 2³¹ elements, on a GPU with 40 GiB free.
    huge: bool = False

    def __post_init__(self) -> None:
        if self.keeps_small_updates and self.dtype == "fp32":
            raise ValueError("`keeps_small_updates` is about 16-bit weights; set `dtype` to bf16 or fp16")


@dataclass(frozen=True)
class Optimizer(Settings):
    #: Called as `candidate(params, **options)`.
    candidate: Ref
    #: The textbook optimizer, which runs in float64.
    reference: Ref | None = None
    #: A lossy method in plain PyTorch, with the reference's state keys.
    simulator: Ref | None = None
    #: `state(optimizer, param)` returns the candidate's state under the reference's keys, and full-precision weights
    #: under `master`.
    state: Ref | None = None
    #: `release(model, optimizer)` makes it step during the backward pass.
    release: Ref | None = None
    #: Keywords for candidate, reference and simulator.
    options: dict[str, Any] = field(default_factory=dict)
    #: Values to try for an option. An empty list leaves it alone.
    vary: dict[str, list[Any]] = field(default_factory=dict)
    #: Configurations by name, each of which gets every check.
    variants: dict[str, Variant] = field(default_factory=dict)
    #: An update's relative error, in place of the derived limit.
    tolerance: float | None = field(default=None, metadata={"gt": 0, "lt": 1})

    def __post_init__(self) -> None:
        for key in ("simulator", "tolerance", "vary"):
            if getattr(self, key) and not self.reference:
                raise ValueError(f"`{key}` is for a comparison with the `reference`, and there is none")

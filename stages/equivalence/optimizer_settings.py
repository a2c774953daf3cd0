"""The job keys of an optimizer in the `equivalence` stage. The runner imports this: no torch here."""

from dataclasses import dataclass, field
from typing import Any

from jobrunner.sdk.params import Ref, Settings

from ..shared.devices import Dtype


@dataclass(frozen=True)
class Variant(Settings):
    dtype: Dtype = "fp32"
    options: dict[str, Any] = field(default_factory=dict)
    candidate_options: dict[str, Any] = field(default_factory=dict)
    simulator_options: dict[str, Any] = field(default_factory=dict)
    keeps_small_updates: bool | None = None
    huge: bool = False

    def __post_init__(self) -> None:
        if self.keeps_small_updates and self.dtype == "fp32":
            raise ValueError("`keeps_small_updates` is about 16-bit weights; set `dtype` to bf16 or fp16")


@dataclass(frozen=True)
class Optimizer(Settings):
    candidate: Ref
    reference: Ref | None = None
    simulator: Ref | None = None
    state: Ref | None = None
    release: Ref | None = None
    options: dict[str, Any] = field(default_factory=dict)
    vary: dict[str, list[Any]] = field(default_factory=dict)
    variants: dict[str, Variant] = field(default_factory=dict)
    tolerance: float | None = field(default=None, metadata={"gt": 0, "lt": 1})

    def __post_init__(self) -> None:
        for key in ("simulator", "tolerance", "vary"):
            if getattr(self, key) and not self.reference:
                raise ValueError(f"`{key}` is for a comparison with the `reference`, and there is none")

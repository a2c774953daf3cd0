"""The `memory` stage's job keys."""

from dataclasses import dataclass, field
from typing import Literal

from ..workload.settings import Method, Workload, above, at_least, check_names


@dataclass(frozen=True)
class Variant(Method):
    bytes_per_param: float | None = above(0, None)
    meta_init: bool = False
    activation_checkpointing: bool = False
    compile: bool = False
    dispatch_mode: bool = False
    parallel: Literal["fsdp2", "ddp"] | None = None
    mixed_precision: bool = False
    cpu_offload: bool = False

    def __post_init__(self) -> None:
        if (self.mixed_precision or self.cpu_offload) and self.parallel != "fsdp2":
            raise ValueError("`mixed_precision` and `cpu_offload` are policies of `parallel: fsdp2`")


@dataclass(frozen=True)
class Params(Workload):
    variants: dict[str, Variant] = field(default_factory=lambda: {"ref": Variant()})
    steps: int = at_least(4, 12)
    ranks: int = at_least(1, 1)
    tolerance: float = field(default=0.01, metadata={"gt": 0, "lt": 1})
    together: bool = False
    snapshot: bool = False

    def __post_init__(self) -> None:
        check_names("variants", self.variants)
        if self.ranks > 1 and not any(variant.parallel for variant in self.variants.values()):
            raise ValueError("`ranks` applies to variants with `parallel: fsdp2` or `parallel: ddp`, and there is none")

    def ranks_of(self, variant: Variant) -> int:
        return self.ranks if variant.parallel else 1

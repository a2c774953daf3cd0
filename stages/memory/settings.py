"""The `memory` stage's job keys."""

from dataclasses import dataclass, field
from typing import Literal

from ..workload.settings import Method, Workload, above, at_least, check_names


@dataclass(frozen=True)
class Variant(Method):
    #: The expected bytes of weights, gradients and optimizer state, per parameter and rank.
    bytes_per_param: float | None = above(0, None)
    #: Build on the meta device, then call `init_weights` or `reset_parameters`.
    meta_init: bool = False
    #: Recompute each block, that is, each member of the largest `ModuleList`.
    activation_checkpointing: bool = False
    #: Compile each block.
    compile: bool = False
    #: Run under a pass-through `TorchDispatchMode`, as memory trackers do.
    dispatch_mode: bool = False
    #: How to distribute the model.
    parallel: Literal["fsdp2", "ddp"] | None = None
    #: With FSDP2, gather weights in bf16.
    mixed_precision: bool = False
    #: With FSDP2, offload to the CPU.
    cpu_offload: bool = False

    def __post_init__(self) -> None:
        if (self.mixed_precision or self.cpu_offload) and self.parallel != "fsdp2":
            raise ValueError("`mixed_precision` and `cpu_offload` are policies of `parallel: fsdp2`")


@dataclass(frozen=True)
class Params(Workload):
    #: Configurations by name; by default AdamW alone.
    variants: dict[str, Variant] = field(default_factory=lambda: {"ref": Variant()})
    #: Steps to time.
    steps: int = at_least(4, 12)
    #: Processes per `parallel` variant, each on its own GPU.
    ranks: int = at_least(1, 1)
    #: The relative error allowed in `bytes_per_param`.
    tolerance: float = field(default=0.01, metadata={"gt": 0, "lt": 1})
    #: Start and compile all variants at once.
    together: bool = False
    #: Save a snapshot for PyTorch's CUDA memory viewer.
    snapshot: bool = False

    def __post_init__(self) -> None:
        check_names("variants", self.variants)
        if self.ranks > 1 and not any(variant.parallel for variant in self.variants.values()):
            raise ValueError("`ranks` applies to variants with `parallel: fsdp2` or `parallel: ddp`, and there is none")

    def ranks_of(self, variant: Variant) -> int:
        return self.ranks if variant.parallel else 1

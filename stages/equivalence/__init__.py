"""The `equivalence` stage: an upstream's kernels and optimizers against plain references."""

import re
from dataclasses import dataclass, field
from typing import Annotated, Any

from jobrunner.api import Context
from jobrunner.base.errors import suggest
from jobrunner.sdk.params import ONE_OR_MORE, Before, Duration, Ref, Settings, Texts

from ..shared.devices import TORCH_NAMES, Device, Dtype

GRAD_OUTPUT = "grad_output"
_SHAPE_ALONE = Before(lambda value, _: {"shape": value} if isinstance(value, list) else value, also="list")
_FOR_EVERY_DTYPE = Before(lambda value, _: dict.fromkeys(TORCH_NAMES, value) if isinstance(value, str) else value)


@dataclass(frozen=True)
class Input(Settings):
    shape: list[str]
    below: str | None = None
    range: list[float] | None = field(default=None, metadata={"min_length": 2, "max_length": 2})
    dtype: Dtype | None = None
    grad: bool = True

    def __post_init__(self) -> None:
        for size in (*self.shape, *filter(None, [self.below])):
            if not re.fullmatch(r"[A-Za-z_]\w*|[1-9]\d*", size):
                raise ValueError(f"'{size}' is neither a size's name nor a whole number")
        if self.below and (self.range or self.dtype):
            raise ValueError("an integer input (`below`) takes no `range` or `dtype`")


@dataclass(frozen=True)
class Kernel(Settings):
    candidate: Ref
    reference: Ref
    inputs: dict[str, Annotated[Input, _SHAPE_ALONE]] = field(metadata={"min_length": 1})
    dtypes: Annotated[list[Dtype], ONE_OR_MORE] = field(default_factory=lambda: ["fp32", "bf16", "fp16"])
    sizes: dict[str, Annotated[list[int], ONE_OR_MORE]] = field(default_factory=dict)
    backward: bool = True
    in_place: Texts = field(default_factory=list)
    tolerance: Annotated[dict[Dtype, float], _FOR_EVERY_DTYPE] = field(default_factory=dict)
    huge: bool = False
    timing: dict[str, int] | None = None

    def __post_init__(self) -> None:
        named = [size for given in self.inputs.values() for size in (*given.shape, given.below) if size]
        for size in (*self.sizes, *(self.timing or {})):
            if size not in named:
                raise ValueError(f"no input has the size '{size}'; {suggest(size, dict.fromkeys(named))}")
        for name in self.in_place:
            if name not in (choices := [*self.inputs, GRAD_OUTPUT]):
                raise ValueError(f"in_place: there is no input '{name}'; {suggest(name, choices)}")
        if not self.dtypes or any(min(sizes, default=0) < 1 for sizes in self.sizes.values()):
            raise ValueError("`dtypes` and each list of `sizes` need an entry, and a size is at least 1")
        if any(not 0 <= share < 1 for share in self.tolerance.values()):
            raise ValueError("a tolerance is a relative error, from 0 to below 1")


@dataclass(frozen=True)
class Variant(Settings):
    dtype: Dtype = "fp32"
    candidate_options: dict[str, Any] = field(default_factory=dict)
    simulator_options: dict[str, Any] = field(default_factory=dict)
    huge: bool = False


@dataclass(frozen=True)
class Optimizer(Settings):
    candidate: Ref
    reference: Ref
    simulator: Ref | None = None
    state: Ref | None = None
    release: Ref | None = None
    options: dict[str, Any] = field(default_factory=dict)
    variants: dict[str, Variant] = field(default_factory=dict)
    tolerance: float | None = field(default=None, metadata={"gt": 0, "lt": 1})


@dataclass(frozen=True)
class CustomCheck(Settings):
    function: Ref
    candidate: Ref
    options: dict[str, Any] = field(default_factory=dict)
    alone: bool = False


@dataclass(frozen=True)
class Params(Settings):
    kernels: dict[str, Kernel] = field(default_factory=dict)
    optimizers: dict[str, Optimizer] = field(default_factory=dict)
    checks: dict[str, CustomCheck] = field(default_factory=dict)
    device: Device = "auto"
    seed: int = 0
    case_timeout: Duration = 120
    workers: int | None = field(default=None, metadata={"ge": 1, "le": 256})

    def __post_init__(self) -> None:
        if not (self.kernels or self.optimizers or self.checks):
            raise ValueError("there is nothing to compare; give `kernels`, `optimizers` or `checks`")


def run(params: Params, ctx: Context) -> None:
    from ..shared.isolate import preload

    preload("torch")
    from .stage import compare

    compare(params, ctx)

"""The `equivalence` stage: an upstream's kernels, modules and optimizers against plain references."""

from dataclasses import dataclass, field
from typing import Any

from jobrunner.api import Context
from jobrunner.sdk.params import Duration, Ref, Settings, Texts

from ..checker.kernels.sources.inputs import Effort
from ..shared.devices import Device
from .kernel_settings import Kernel, Module
from .optimizer_settings import Optimizer


@dataclass(frozen=True)
class CustomCheck(Settings):
    #: Called as `function(ctx, device, candidate, **options)`, with a Python stage's `ctx`.
    function: Ref
    #: The code under test.
    candidate: Ref
    #: Keywords for the function.
    options: dict[str, Any] = field(default_factory=dict)
    #: Give it the GPU to itself.
    alone: bool = False


@dataclass(frozen=True)
class Params(Settings):
    #: Functions to check, by name.
    kernels: dict[str, Kernel] = field(default_factory=dict)
    #: Modules to check, by name.
    modules: dict[str, Module] = field(default_factory=dict)
    #: Optimizers to check, by name.
    optimizers: dict[str, Optimizer] = field(default_factory=dict)
    #: Checks of your own, by name.
    checks: dict[str, CustomCheck] = field(default_factory=dict)
    #: Where to compute.
    device: Device = "auto"
    #: Seeds the inputs.
    seed: int = 0
    #: How many sizes and combinations a kernel or module gets.
    effort: Effort = "normal"
    #: A time limit. The basic cases run first.
    budget: Duration | None = None
    #: Patterns of the only checks to run. `--check` sets it.
    select: Texts = field(default_factory=list)
    #: Stop at a failure that is not known. `-x` sets it.
    stop_at_first_fault: bool = False
    #: A case that is silent for this long has hung.
    case_timeout: Duration = 120
    #: Parallel processes; by default as many as cores and memory allow.
    workers: int | None = field(default=None, metadata={"ge": 1, "le": 256})

    def __post_init__(self) -> None:
        if not (self.kernels or self.modules or self.optimizers or self.checks):
            raise ValueError("there is nothing to compare; give `kernels`, `modules`, `optimizers` or `checks`")
        for name in self.kernels.keys() & self.modules.keys():
            raise ValueError(f"a kernel and a module are both named '{name}', and would share their checks")


def prepare(params: Params) -> str:
    from ..shared.isolate import preload

    preload("torch")
    from .stage import prepare_to_fork

    return prepare_to_fork(params)


def run(params: Params, ctx: Context) -> None:
    device = prepare(params)
    from .stage import compare

    compare(params, device, ctx)

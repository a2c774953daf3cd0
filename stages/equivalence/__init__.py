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
    function: Ref
    candidate: Ref
    options: dict[str, Any] = field(default_factory=dict)
    alone: bool = False


@dataclass(frozen=True)
class Params(Settings):
    kernels: dict[str, Kernel] = field(default_factory=dict)
    modules: dict[str, Module] = field(default_factory=dict)
    optimizers: dict[str, Optimizer] = field(default_factory=dict)
    checks: dict[str, CustomCheck] = field(default_factory=dict)
    device: Device = "auto"
    seed: int = 0
    effort: Effort = "normal"
    budget: Duration | None = None
    select: Texts = field(default_factory=list)
    stop_at_first_fault: bool = False
    case_timeout: Duration = 120
    workers: int | None = field(default=None, metadata={"ge": 1, "le": 256})

    def __post_init__(self) -> None:
        if not (self.kernels or self.modules or self.optimizers or self.checks):
            raise ValueError("there is nothing to compare; give `kernels`, `modules`, `optimizers` or `checks`")
        for name in self.kernels.keys() & self.modules.keys():
            raise ValueError(f"a kernel and a module are both named '{name}', and would share their checks")


def run(params: Params, ctx: Context) -> None:
    from ..shared.isolate import preload

    preload("torch")
    from .stage import compare

    compare(params, ctx)

"""The `env` stage: what this machine has, and proof that it computes."""

from dataclasses import dataclass, field

from jobrunner.api import Context
from jobrunner.sdk.params import Settings, Texts

from ..shared.devices import Device


@dataclass(frozen=True)
class Params(Settings):
    #: Where to compute. `auto` means the GPU if there is one, and never falls back from it.
    device: Device = "auto"
    #: Modules that must be importable.
    imports: Texts = field(default_factory=list)
    #: Require an nvcc that fits this torch.
    nvcc: bool = False
    #: Require gcc, g++ and Python's headers.
    compilers: bool = False
    #: Free space required for results and the cache.
    min_disk_gib: float = field(default=1, metadata={"ge": 0})
    #: Free space required in `/dev/shm`.
    min_shm_gib: float = field(default=0, metadata={"ge": 0})


def run(params: Params, ctx: Context) -> None:
    from ..shared.isolate import preload
    from . import compilers, host

    ctx.plan("space", *(["compilers"] if params.compilers else []), *(["nvcc"] if params.nvcc else []))
    ctx.plan(*(f"import/{module}" for module in params.imports), "matmul")
    host.record(ctx)
    host.check_space(params, ctx)
    compilers.check(params.compilers, ctx)
    preload("torch")
    from . import device

    device.check(params, ctx)

"""The `scan` stage: record the calls that a workload makes to a package, and check each against itself."""

from dataclasses import dataclass, field
from typing import Literal

from jobrunner.api import Context
from jobrunner.sdk.params import Duration, Location, Ref, Settings, Texts, WorkingFolder

from ..shared.devices import Device


@dataclass(frozen=True)
class Function(Settings):
    """What a user knows about a recorded function that its calls do not show."""

    #: Plain PyTorch with the same arguments; for an `autograd.Function`, those after `ctx`.
    reference: Ref | None = None
    #: As for a kernel.
    surrogate: bool = False
    #: As for a kernel.
    huge: bool = False
    #: As for a kernel.
    in_place: Texts = field(default_factory=list)
    #: As for a kernel.
    tolerance: float | None = field(default=None, metadata={"ge": 0, "lt": 1})


@dataclass(frozen=True)
class Params(Settings):
    #: Whose code to record; by default the upstream's.
    packages: Texts = field(default_factory=list)
    #: The workload, a bash script; by default the test suite.
    run: str | None = field(default=None, metadata={"min_length": 1})
    #: Where `run` runs; by default the job's folder.
    directory: WorkingFolder | None = None
    #: A folder, an archive or `git+URL@COMMIT` that has the tests.
    tests: Location | None = None
    #: As for `pytest`.
    paths: Texts = field(default_factory=list)
    #: As for `pytest`.
    ignore: Texts = field(default_factory=list)
    #: As for `pytest`.
    k: str | None = None
    #: As for `pytest`.
    markers: str | None = None
    #: The time limit on recording.
    record_time: Duration | None = None
    #: Stop recording after this long with nothing new.
    quiet_time: Duration | None = None
    #: The time limit on checking. By `effort`, it is 45s, 80s or 15m on a GPU, and 70s, 140s or 15m on a CPU.
    check_time: Duration | None = None
    #: Recorded calls to check per function.
    calls: int = field(default=4, metadata={"ge": 1, "le": 32})
    #: Patterns of functions to check.
    only: Texts = field(default_factory=list)
    #: Patterns of functions to leave out.
    skip: Texts = field(default_factory=list)
    #: What you know about functions, by pattern.
    functions: dict[str, Function] = field(default_factory=dict)
    #: As for `equivalence`.
    select: Texts = field(default_factory=list)
    #: As for `equivalence`.
    stop_at_first_fault: bool = False
    #: Save real values beside a reproducer, if only they show the fault.
    keep_recorded_values: bool = False
    #: Leave `torch.compile` on in the tests and checks.
    compile: bool = False
    #: As for `equivalence`.
    effort: Literal["quick", "normal", "thorough"] = "normal"
    #: As for `equivalence`.
    device: Device = "auto"
    #: As for `equivalence`.
    seed: int = 0
    #: As for `equivalence`.
    case_timeout: Duration = 60
    #: As for `equivalence`.
    workers: int | None = field(default=None, metadata={"ge": 1, "le": 256})

    def __post_init__(self) -> None:
        for package in self.packages:
            if not all(part.isidentifier() for part in package.split(".")):
                raise ValueError(f"packages: '{package}' is not a module's name; write it as you would import it")
        if self.run and (self.tests or self.paths or self.ignore or self.k or self.markers):
            raise ValueError("with `run` no tests are run, so leave out `tests`, `paths`, `ignore`, `k` and `markers`")


def prepare(params: Params) -> str:
    from ..shared.isolate import preload

    preload("torch", f"{__name__}.stage")
    from .stage import prepare_to_fork

    return prepare_to_fork(params)


def run(params: Params, ctx: Context) -> None:
    device = prepare(params)
    from .stage import scan

    scan(params, device, ctx)

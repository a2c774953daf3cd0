"""The `scan` stage: record the calls that a workload makes to a package, and check each against itself."""

from dataclasses import dataclass, field
from typing import Literal

from jobrunner.api import Context
from jobrunner.sdk.params import Duration, Location, Ref, Settings, Texts, WorkingFolder

from ..shared.devices import Device


@dataclass(frozen=True)
class Function(Settings):
    """What a user knows about a recorded function that its calls do not show."""

    reference: Ref | None = None
    surrogate: bool = False
    huge: bool = False
    in_place: Texts = field(default_factory=list)
    tolerance: float | None = field(default=None, metadata={"ge": 0, "lt": 1})


@dataclass(frozen=True)
class Params(Settings):
    packages: Texts = field(default_factory=list)
    run: str | None = field(default=None, metadata={"min_length": 1})
    directory: WorkingFolder | None = None
    tests: Location | None = None
    paths: Texts = field(default_factory=list)
    ignore: Texts = field(default_factory=list)
    k: str | None = None
    markers: str | None = None
    record_time: Duration | None = None
    quiet_time: Duration | None = None
    check_time: Duration | None = None
    calls: int = field(default=4, metadata={"ge": 1, "le": 32})
    only: Texts = field(default_factory=list)
    skip: Texts = field(default_factory=list)
    functions: dict[str, Function] = field(default_factory=dict)
    select: Texts = field(default_factory=list)
    stop_at_first_fault: bool = False
    keep_recorded_values: bool = False
    compile: bool = False
    effort: Literal["quick", "normal", "thorough"] = "normal"
    device: Device = "auto"
    seed: int = 0
    case_timeout: Duration = 60
    workers: int | None = field(default=None, metadata={"ge": 1, "le": 256})

    def __post_init__(self) -> None:
        for package in self.packages:
            if not all(part.isidentifier() for part in package.split(".")):
                raise ValueError(f"packages: '{package}' is not a module's name; write it as you would import it")
        if self.run and (self.tests or self.paths or self.ignore or self.k or self.markers):
            raise ValueError("with `run` no tests are run, so leave out `tests`, `paths`, `ignore`, `k` and `markers`")


def run(params: Params, ctx: Context) -> None:
    from .stage import scan

    scan(params, ctx)

"""The `diff` stage: run one script in two ways, and name where the runs part."""

from dataclasses import dataclass, field

from jobrunner.api import Context
from jobrunner.sdk.params import Settings, WorkingFolder


@dataclass(frozen=True)
class Side(Settings):
    """One way to run the script."""

    #: Environment variables.
    env: dict[str, str] = field(default_factory=dict)
    #: The name of an install stage that this stage `needs`.
    install: str | None = None
    #: In place of `install`, a virtual environment's folder.
    venv: str | None = None

    def __post_init__(self) -> None:
        if self.install and self.venv:
            raise ValueError("a side has either `install` or `venv`, not both")


@dataclass(frozen=True)
class Params(Settings):
    #: A bash command.
    run: str = field(metadata={"min_length": 1})
    #: Where it runs; by default the job's folder.
    directory: WorkingFolder | None = None
    #: The side that is recorded.
    a: Side = field(default_factory=Side)
    #: The side that is compared with it.
    b: Side = field(default_factory=Side)
    #: Optimizer steps to compare, or passes if nothing trains.
    steps: int = field(default=3, metadata={"ge": 1, "le": 1000})
    #: The most that the recording may take.
    disk_gib: float = field(default=50, metadata={"gt": 0})


def run(params: Params, ctx: Context) -> None:
    from .stage import diff

    diff(params, ctx)

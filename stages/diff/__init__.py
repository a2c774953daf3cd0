"""The `diff` stage: run one script in two ways, and name where the runs part."""

from dataclasses import dataclass, field

from jobrunner.api import Context
from jobrunner.sdk.params import Settings, WorkingFolder


@dataclass(frozen=True)
class Side(Settings):
    """One way to run the script. `install` names an install stage, and `venv` is a virtual environment's folder."""

    env: dict[str, str] = field(default_factory=dict)
    install: str | None = None
    venv: str | None = None

    def __post_init__(self) -> None:
        if self.install and self.venv:
            raise ValueError("a side has either `install` or `venv`, not both")


@dataclass(frozen=True)
class Params(Settings):
    run: str = field(metadata={"min_length": 1})
    directory: WorkingFolder | None = None
    a: Side = field(default_factory=Side)
    b: Side = field(default_factory=Side)
    steps: int = field(default=3, metadata={"ge": 1, "le": 1000})
    disk_gib: float = field(default=50, metadata={"gt": 0})


def run(params: Params, ctx: Context) -> None:
    from .stage import diff

    diff(params, ctx)

"""The `pytest` stage: the upstream's own suite, against the installed code."""

from dataclasses import dataclass, field

from jobrunner.api import Context
from jobrunner.sdk.params import Settings, Texts


@dataclass(frozen=True)
class Params(Settings):
    paths: Texts = field(default_factory=list)
    ignore: Texts = field(default_factory=list)
    markers: str | None = None
    k: str | None = None
    args: Texts = field(default_factory=list)
    workers: int | None = field(default=None, metadata={"ge": 1, "le": 256})
    alone: Texts = field(default_factory=list)
    test_timeout: float | None = field(default=None, metadata={"gt": 0})


def run(params: Params, ctx: Context) -> None:
    from .stage import run_suite

    run_suite(params, ctx)

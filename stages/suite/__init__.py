"""The `pytest` stage: the upstream's own suite, against the installed code."""

from dataclasses import dataclass, field

from jobrunner.api import Context
from jobrunner.sdk.params import Duration, Settings, Texts


@dataclass(frozen=True)
class Params(Settings):
    paths: Texts = field(default_factory=list)
    ignore: Texts = field(default_factory=list)
    markers: str | None = None
    k: str | None = None
    select: Texts = field(default_factory=list)
    stop_at_first_fault: bool = False
    args: Texts = field(default_factory=list)
    workers: int | None = field(default=None, metadata={"ge": 1, "le": 256})
    workers_despite_hooks: bool = False
    alone: Texts = field(default_factory=list)
    test_timeout: Duration | None = None


def run(params: Params, ctx: Context) -> None:
    from . import hash_seed

    hash_seed.restart_with_fixed_seed()

    from .stage import run_suite

    run_suite(params, ctx)

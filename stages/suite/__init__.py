"""The `pytest` stage: the upstream's own suite, against the installed code."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from jobrunner.api import Context
from jobrunner.sdk.params import Before, Duration, Settings, Texts

_MOST_WORKERS = 256


def _check_workers(value: Any) -> Any:
    """One message, where pydantic would give one for each form."""
    if value != "auto" and not (str(value).isdecimal() and 1 <= int(value) <= _MOST_WORKERS):
        raise ValueError(f"should be `auto` or a whole number from 1 to {_MOST_WORKERS}; found {str(value)[:80]!r}")
    return value


Workers = Annotated[int | Literal["auto"], Before(lambda value, _: _check_workers(value))]


@dataclass(frozen=True)
class Params(Settings):
    paths: Texts = field(default_factory=list)
    ignore: Texts = field(default_factory=list)
    markers: str | None = None
    k: str | None = None
    select: Texts = field(default_factory=list)
    stop_at_first_fault: bool = False
    args: Texts = field(default_factory=list)
    workers: Workers | None = None
    workers_despite_hooks: bool = False
    alone: Texts = field(default_factory=list)
    test_timeout: Duration | None = None


def run(params: Params, ctx: Context) -> None:
    from . import hash_seed

    hash_seed.restart_with_fixed_seed()

    from .stage import run_suite

    run_suite(params, ctx)

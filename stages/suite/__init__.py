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
    #: Files and folders to run.
    paths: Texts = field(default_factory=list)
    #: Files and folders to leave out.
    ignore: Texts = field(default_factory=list)
    #: pytest's `-m`.
    markers: str | None = None
    #: pytest's `-k`.
    k: str | None = None
    #: Patterns of the only tests to run. `--check` sets it.
    select: Texts = field(default_factory=list)
    #: Stop at a failure that is not known. `-x` sets it.
    stop_at_first_fault: bool = False
    #: Other arguments for pytest.
    args: Texts = field(default_factory=list)
    #: How many processes share the tests, or `auto`; by default one.
    workers: Workers | None = None
    #: Use workers although the suite has a `pytest_sessionfinish` hook.
    workers_despite_hooks: bool = False
    #: Patterns of tests to run after the workers finish, such as timing tests.
    alone: Texts = field(default_factory=list)
    #: The time limit of one test.
    test_timeout: Duration | None = None


def prepare(params: Params) -> None:
    from . import hash_seed

    hash_seed.restart_with_fixed_seed()
    if params.workers not in (None, 1):
        from .workplace import import_for_workers

        import_for_workers()


def run(params: Params, ctx: Context) -> None:
    prepare(params)
    from .stage import run_suite

    run_suite(params, ctx)

"""A job's own checks, for what is particular to one upstream, with the isolation that the general ones have."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from jobrunner.api import Context
from jobrunner.sdk.refs import load

from ..shared import triton_sharing
from . import CustomCheck
from .findings import Finding
from .lanes import Lane, Task


class _Counting(Context):
    checks = 0

    def check(self, name: str, ok: Any, detail: str = "", **data: Any) -> bool:
        self.checks += 1
        return super().check(name, ok, detail, **data)


def _run(check: CustomCheck, device: str) -> Iterator[Finding]:
    function, candidate, ctx = load(check.function), load(check.candidate), _Counting()
    triton_sharing.share()
    function(ctx, device, candidate, **check.options)
    yield Finding("ran", "passed", "ran to its end") if ctx.checks else Finding("ran", "wrong", "it reported no check")


def lane(name: str, check: CustomCheck, device: str) -> Lane:
    return Lane(name, [Task("", "ran", lambda _: name, partial(_run, check, device))], lambda: None, alone=check.alone)

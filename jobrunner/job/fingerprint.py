"""What a record depends on that is known before its stage runs: its definition, the upstream and our own code."""

import importlib
import re
from functools import cache
from pathlib import Path
from typing import Any

from ..base import digests, variables
from .loader import Audit, Step
from .spec import BUILTINS

_BOUNDS = ("timeout", "stall_timeout", "retries", "required")
# The parts of this package that a stage's process may import.
_RUN_BY_STAGES = ("api.py", "testing", "base", "sdk", "sources")


def settings(audit: Audit, step: Step) -> dict[str, Any]:
    """The stage's definition as its record shows it. Records are shared, and `env` may hold anything."""
    defined = _definition(audit, step)
    if "env" in defined:
        defined["env"] = {
            name: variables.HIDDEN if name in audit.job.secrets else variables.shown(name, value)
            for name, value in defined["env"].items()
        }
    return defined


def _definition(audit: Audit, step: Step) -> dict[str, Any]:
    defined = step.stage.model_dump(exclude_defaults=True, exclude={"name", "uses", "params", "env"})
    if step.params:
        defined["with"] = step.params
    if audit.job.env or step.stage.env:
        defined["env"] = audit.job.env | step.stage.env
    return defined


def fingerprints(audit: Audit, local_digest: str | None) -> dict[str, str]:
    """`local_digest` stands for a local upstream, so that its records survive a move to another machine."""
    upstream = local_digest or (audit.upstream and re.sub(r"://[^/]*@", "://", audit.upstream.spec))
    found: dict[str, str] = {}
    for step in audit.steps:
        builtin = _builtin_code() if step.uses in BUILTINS else None
        typed = None if builtin else step.stage.params  # 3.1 and 3.10 differ to a field that is text
        installed = _work(found[step.install]) if step.install else None
        defined = _definition(audit, step)
        bounds = [defined.pop(key, None) for key in _BOUNDS]
        work = digests.of_value([step.uses, defined, typed, builtin, upstream, installed])
        found[step.name] = f"{work}-{digests.of_value(bounds)[:4]}"
    return found


def same_work(one: str, other: str) -> bool:
    """True also when only the bounds differ, so that a stage that timed out can go on with a longer timeout."""
    return _work(one) == _work(other)


def _work(fingerprint: str) -> str:
    return fingerprint.partition("-")[0]


@cache
def _builtin_code() -> str:
    package, stages = (Path(importlib.import_module(name).__path__[0]) for name in ("jobrunner", "jobrunner.stages"))
    files = []
    for root in (*(package / name for name in _RUN_BY_STAGES), stages):
        files += [root] if root.is_file() else sorted(root.rglob("*.py"))
    return digests.of_value([digests.of_file(path) for path in files])

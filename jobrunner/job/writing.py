"""From a validated audit back to a job file that needs no command line and no file of known faults."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from . import yamlfile
from .loader import Audit, Step


def document(audit: Audit) -> dict[str, Any]:
    job = audit.job.model_dump(exclude_defaults=True, exclude={"known", "stages", "upstream"})
    upstream = {"upstream": with_extras(audit.upstream.spec, audit.upstream.extras)} if audit.upstream else {}
    return {"name": job["name"], **upstream, **job, "stages": list(map(_stage, audit.steps))}


def with_extras(spec: str, extras: str) -> str:
    """Only a release's spec has its extras. Before an address they follow a name, which is not read."""
    if not extras or not (spec.startswith("/") or "://" in spec):
        return spec
    return f"upstream[{extras}] @ {spec if '://' in spec else Path(spec).as_uri()}"


def without_extras(written: str) -> tuple[str, str]:
    """The spec and the extras that `with_extras` was given."""
    found = re.fullmatch(r"upstream\[(.*?)\] @ (.*)", written)
    if not found:
        return written, ""
    return (unquote(found[2].removeprefix("file://")) if found[2].startswith("file://") else found[2]), found[1]


def _stage(step: Step) -> dict[str, Any]:
    stage = step.stage.model_dump(exclude_defaults=True, by_alias=True)
    if "uses" in stage:
        stage["uses"] = step.uses
    if "with" in stage:
        stage["with"] = _as_given(step.stage.params, step.params)
    return stage


def _as_given(given: Any, validated: Any) -> Any:
    """Without the defaults, with numbers as they were typed, and with every path from the job's folder."""
    if isinstance(given, dict) and isinstance(validated, dict) and given.keys() <= validated.keys():
        return {key: _as_given(given[key], validated[key]) for key in given}
    if isinstance(given, list) and isinstance(validated, list) and len(given) == len(validated):
        return list(map(_as_given, given, validated))
    if isinstance(given, str) and isinstance(validated, bool | int | float):
        return yamlfile.scalar(given, quoted=False, from_command_line=False, keep_null=True)
    return validated


def with_texts(value: Any, change: Callable[[str], Any]) -> Any:
    """A copy in which `change` has had every text that is not a key."""
    if isinstance(value, dict):
        return {key: with_texts(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [with_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value

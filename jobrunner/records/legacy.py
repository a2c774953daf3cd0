"""The results.json of the script that came before jobrunner, converted for reading."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from .results import Metric, Record, Results

WRITER = "the older script"
_VERSION = 0
_STATUSES = {"ok": "ok", "FAIL": "failed"}
_MACHINE = ("gpu", "driver", "python", "torch", "triton")


def recognises(data: Any) -> bool:
    if not isinstance(data, dict) or "schema_version" in data or not isinstance(data.get("stages"), dict):
        return False
    is_shaped = all(
        isinstance(stage, dict) and str(stage.get("status")) in _STATUSES for stage in data["stages"].values()
    )
    return is_shaped and ("sha" in data or "started" in data)


def is_converted(results: Results) -> bool:
    return results.schema_version == _VERSION


def convert(data: dict[str, Any]) -> Results:
    """Raises ValidationError."""
    env = data.get("env") if isinstance(data.get("env"), dict) else None
    machine = {name: str(env[name]) for name in _MACHINE if env and env.get(name)}
    stages = {name: _record(stage, data.get(name), machine) for name, stage in data["stages"].items()}
    failed = any(record.status != "ok" for record in stages.values())
    return Results(
        schema_version=_VERSION,
        job="audit",
        description=f"Written by {WRITER}.",
        status="interrupted" if not data.get("finished") else "failed" if failed else "ok",
        sha=data.get("sha"),
        started=_moment(data.get("started")),
        finished=_moment(data.get("finished")),
        stages=stages,
    )


def _record(stage: dict[str, Any], output: Any, machine: dict[str, str]) -> Record:
    values = dict(_leaves(output if isinstance(output, dict) else {} if output is None else {"output": output}))
    metrics = {name: Metric(value=float(str(v))) for name, v in values.items() if type(v) in (int, float)}
    return Record.model_validate(
        {
            "status": _STATUSES[stage["status"]],
            "reason": stage.get("error"),
            "secs": stage.get("secs"),
            "stderr": stage.get("trace") or "",
            "attempt": 1,
            "metrics": metrics,
            "info": {name: value for name, value in values.items() if name not in metrics},
            "machine": machine,
        }
    )


def _leaves(output: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in output.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _moment(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    try:
        return datetime.fromisoformat(value).timestamp()
    except ValueError:
        return None

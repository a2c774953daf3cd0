"""The results.json of the script that came before jobrunner, converted for reading."""

from datetime import datetime
from typing import Any, Literal

from ..base.names import flattened
from .metrics import Metric
from .results import Record, Results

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
    status: Literal["ok", "failed", "interrupted"] = "interrupted"
    if data.get("finished"):
        status = "ok" if all(record.status == "ok" for record in stages.values()) else "failed"
    return Results(
        schema_version=_VERSION,
        job="audit",
        description=f"Written by {WRITER}.",
        status=status,
        sha=data.get("sha"),
        started=_moment(data.get("started")),
        finished=_moment(data.get("finished")),
        stages=stages,
    )


def _record(stage: dict[str, Any], output: Any, machine: dict[str, str]) -> Record:
    if not isinstance(output, dict):
        output = {} if output is None else {"output": output}
    values = dict(flattened(output))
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


def _moment(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    try:
        return datetime.fromisoformat(value).timestamp()
    except ValueError:
        return None

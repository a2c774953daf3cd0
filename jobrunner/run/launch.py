"""The command line and the variables that a stage starts with."""

import json
import os
import shutil
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ..base import digests, machine
from ..job.loader import Audit, Step
from ..job.spec import BUILTINS
from ..records.results import Record
from ..sdk import events

_HOOK = str(Path(__file__).parents[1] / "sdk/hook")
# What an outer jobrunner set for the stage that runs this one.
_INHERITED = ("JOBRUNNER_UPSTREAM", "JOBRUNNER_PREVIOUS", "JOBRUNNER_ENVIRONMENT", "JOBRUNNER_SOURCE")


@dataclass(frozen=True)
class Channels:
    """Files through which one attempt talks to the runner. Outside the results: they are not redacted."""

    folder: Path

    @property
    def events(self) -> Path:
        return self.folder / "events.jsonl"

    @property
    def metrics(self) -> Path:
        return self.folder / "metrics.jsonl"

    @property
    def stacks(self) -> Path:
        return self.folder / "stacks.txt"


def host_key() -> str:
    """Changes when an environment made on top of this interpreter's packages would no longer fit them."""
    facts = machine.describe()
    return digests.of_value([sys.prefix, *(facts.get(name) for name in ("python", "torch", "triton"))])


def environment_of(install: Record) -> dict[str, Any] | None:
    """What an install stage left on this machine, if it is still there."""
    found = install.info.get("environment")
    if isinstance(found, dict) and found.get("host") == host_key():
        folder = Path(found["folder"])
        if all((folder / part).exists() for part in ("installed.json", "venv/bin/python", "source")):
            return found
    return None


def compile_caches() -> dict[str, str]:
    """Triton and Inductor key each entry by its source; the folder's name covers what they run on."""
    facts = machine.describe()
    key = digests.of_value([facts.get(name) for name in ("gpu", "driver", "cpu", "python", "torch", "triton")])
    folder = machine.cache_folder() / "compile" / key
    defaults = {"TRITON_CACHE_DIR": folder / "triton", "TORCHINDUCTOR_CACHE_DIR": folder / "inductor"}
    return {name: os.environ.get(name, str(path)) for name, path in defaults.items()}


def variables(
    audit: Audit, step: Step, channels: Channels, out: Path, environment: dict[str, Any] | None, previous: Path | None
) -> dict[str, str]:
    env = {
        "PYTHONUNBUFFERED": "1",  # or a killed stage loses its last lines, and a busy one looks stalled
        "PYTHONFAULTHANDLER": "1",
        "TRITON_CACHE_AUTOTUNING": "1",
        **compile_caches(),
        **{name: value for name, value in os.environ.items() if name not in _INHERITED},
        **audit.job.env,
        **step.stage.env,
        "JOBRUNNER_OUT": str(out),
        "JOBRUNNER_CACHE": str(machine.cache_folder()),
        "JOBRUNNER_METRICS": str(channels.metrics),
        "JOBRUNNER_STACKS": str(channels.stacks),
        "JOBRUNNER_SCRATCH": str(channels.folder),
        events.VARIABLE: str(channels.events),
    }
    if machine.torch_lacks_bytecode() and "PYTHONPYCACHEPREFIX" not in env:
        env["PYTHONPYCACHEPREFIX"] = str(machine.cache_folder() / "bytecode")
        env.pop("PYTHONDONTWRITEBYTECODE", None)  # still none is written beside any source
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [_HOOK, env.get("PYTHONPATH")]))
    # Bare `python` is the one that has the audit's torch, whether or not its venv is activated.
    programs = [str(Path(sys.executable).parent)] if sys.prefix != sys.base_prefix else []
    if environment:
        folder = Path(environment["folder"])
        programs.insert(0, str(folder / "venv/bin"))
        env["VIRTUAL_ENV"] = str(folder / "venv")
        env["JOBRUNNER_UPSTREAM"] = str(folder / "source")
        env["JOBRUNNER_ENVIRONMENT"] = json.dumps(environment)
    elif audit.upstream and audit.upstream.kind == "local" and Path(audit.upstream.location).is_dir():
        env["JOBRUNNER_UPSTREAM"] = audit.upstream.location
    env["PATH"] = os.pathsep.join([*programs, env.get("PATH", os.defpath)])
    if step.uses == "install" and audit.upstream:
        env["JOBRUNNER_SOURCE"] = json.dumps({"upstream": asdict(audit.upstream), "host": host_key()})
    if previous:
        env["JOBRUNNER_PREVIOUS"] = str(previous)
    return env


def command(step: Step, channels: Channels, environment: dict[str, Any] | None) -> list[str]:
    if step.stage.run is not None:
        return [shutil.which("bash") or "bash", "-eo", "pipefail", "-c", step.stage.run]
    module = BUILTINS.get(step.uses or "")
    request = channels.folder / "request.json"
    typed = step.params if module else step.stage.params
    request.write_text(json.dumps({"uses": step.uses, "module": module, "params": step.params, "typed": typed}))
    python = f"{environment['folder']}/venv/bin/python" if environment else sys.executable
    return [python, "-P", "-m", "jobrunner.sdk.worker", str(request)]

"""The command line and the variables that a stage starts with."""

import json
import os
import re
import shlex
import shutil
import sys
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any

from ..base import digests, machine, shell
from ..base.redact import Redactor
from ..base.variables import looks_secret
from ..job import scripts
from ..job.loader import Audit, Step
from ..job.spec import BUILTINS
from ..records.store import saving
from ..sdk import events
from .process import Supervisor

_HOOK = str(Path(__file__).parents[1] / "sdk/hook")
# What an outer jobrunner set for the stage that runs this one.
_INHERITED = ("JOBRUNNER_UPSTREAM", "JOBRUNNER_PREVIOUS", "JOBRUNNER_ENVIRONMENT", "JOBRUNNER_SOURCE")
_NEW_PYTHON_PATH = re.compile(r"\bPYTHONPATH=(?!\S*PYTHONPATH)|\bunset PYTHONPATH")
_HOOKED_PROGRAM = """#!/bin/sh
case ":$PYTHONPATH:" in *:{hook}:*) ;; *) export PYTHONPATH={hook}"${{PYTHONPATH:+:$PYTHONPATH}}" ;; esac
exec {program} "$@"
"""
_THREAD_VARIABLES = {"OMP_NUM_THREADS", "MKL_NUM_THREADS"}


@dataclass(frozen=True)
class Channels:
    """Files through which one attempt talks to the runner. Outside the results: they are not redacted."""

    folder: Path

    @classmethod
    def of(cls, supervisor: Supervisor) -> "Channels":
        return cls(supervisor.scratch / "stage")

    @property
    def events(self) -> Path:
        return self.folder / "events.jsonl"

    @property
    def metrics(self) -> Path:
        return self.folder / "metrics.jsonl"

    @property
    def stacks(self) -> Path:
        return self.folder / "stacks.txt"

    @property
    def accesses(self) -> Path:
        return self.folder / "accesses"

    @property
    def late_variables(self) -> Path:
        return self.folder / "variables.json"

    def create(self) -> None:
        self.folder.mkdir(parents=True)
        for path in (self.stacks, self.metrics, self.accesses):
            path.touch()


def host_key() -> str:
    """Changes when an environment made on top of this interpreter's packages would no longer fit them."""
    facts = machine.describe()
    return digests.of_value([sys.prefix, *(facts.get(name) for name in ("python", "torch", "triton"))])


def compile_caches() -> dict[str, str]:
    """Triton and Inductor key each entry by its source; the folder's name covers what they run on."""
    facts = machine.describe()
    key = digests.of_value([facts.get(name) for name in ("gpu", "driver", "cpu", "python", "torch", "triton")])
    folder = machine.cache_folder() / "compile" / key
    defaults = {"TRITON_CACHE_DIR": folder / "triton", "TORCHINDUCTOR_CACHE_DIR": folder / "inductor"}
    return {name: os.environ.get(name, str(path)) for name, path in defaults.items()}


def variables(
    audit: Audit, step: Step, channels: Channels, environment: dict[str, Any] | None, redactor: Redactor
) -> dict[str, str]:
    """All but those that differ from one attempt to the next."""
    chosen = {name: value for name, value in os.environ.items() if name not in _INHERITED}
    chosen |= audit.job.env | step.stage.env
    env = {
        **_defaults(chosen),
        **chosen,
        "JOBRUNNER_CACHE": str(machine.cache_folder()),
        "JOBRUNNER_METRICS": str(channels.metrics),
        "JOBRUNNER_STACKS": str(channels.stacks),
        "JOBRUNNER_ACCESSES": str(channels.accesses),
        "JOBRUNNER_SCRATCH": str(channels.folder),
        events.VARIABLE: str(channels.events),
    }
    if "PYTHONPYCACHEPREFIX" in env and "PYTHONPYCACHEPREFIX" not in chosen:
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
    if step.stage.run and _replaces_python_path(step, audit.folder):
        env["PATH"] = os.pathsep.join([_hooked_programs(channels.folder / "bin", env["PATH"]), env["PATH"]])
    if step.uses == "install":
        build_flags = digests.of_value(audit.job.env | step.stage.env)
        source = {"upstream": audit.upstream and asdict(audit.upstream), "host": host_key(), "env": build_flags}
        env["JOBRUNNER_SOURCE"] = json.dumps(source)
    if step.uses in BUILTINS:
        env["JOBRUNNER_KNOWN"] = json.dumps(list(step.stage.known))
        env["JOBRUNNER_JOB_ENV"] = json.dumps(_env_without_secrets(audit, step, redactor))
    return env


def _env_without_secrets(audit: Audit, step: Step, redactor: Redactor) -> dict[str, str | None]:
    """The job's and the stage's `env`, for reproducers. One may name a secret, but never holds it."""

    def is_secret(name: str, value: str) -> bool:
        return name in audit.job.secrets or looks_secret(name) or redactor.text(value) != value

    given = audit.job.env | step.stage.env
    return {name: None if is_secret(name, value) else value for name, value in given.items()}


def _replaces_python_path(step: Step, folder: Path) -> bool:
    texts = [step.stage.run or ""]
    for script in scripts.of_step(step, folder):
        with suppress(OSError):
            texts.append(script.read_text(errors="replace"))
    return any(map(_NEW_PYTHON_PATH.search, texts))


def _hooked_programs(folder: Path, search_path: str) -> str:
    """A folder of programs that put our hook back, which `PYTHONPATH=src python train.py` would lose."""
    folder.mkdir(exist_ok=True)
    for name in ("python", "python3", "pytest", "torchrun"):
        if program := shutil.which(name, path=search_path):
            (folder / name).write_text(_HOOKED_PROGRAM.format(hook=shlex.quote(_HOOK), program=shlex.quote(program)))
            (folder / name).chmod(0o755)
    return str(folder)


def _defaults(chosen: dict[str, str]) -> dict[str, str]:
    """Our own settings. Each yields to the user's, and none may decide whether an upstream works."""
    defaults = {
        "PYTHONUNBUFFERED": "1",  # or a killed stage loses its last lines, and a busy one looks stalled
        "PYTHONFAULTHANDLER": "1",
    }
    # Triton fails where it cannot write, and would have worked in its own default folder.
    if _is_writable(machine.cache_folder() / "compile"):
        defaults |= compile_caches()
    if machine.torch_lacks_bytecode() and _is_writable(machine.cache_folder() / "bytecode"):
        defaults["PYTHONPYCACHEPREFIX"] = str(machine.cache_folder() / "bytecode")
    # torch starts a thread for each core that it sees, whatever share of them the container may use.
    cores = machine.describe()["cores"]
    if not chosen.keys() & _THREAD_VARIABLES and int(cores) < _visible_cores():
        defaults["OMP_NUM_THREADS"] = cores
    return defaults


@cache
def _is_writable(folder: Path) -> bool:
    """True also of a folder that could be made."""
    existing = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    return existing.is_dir() and os.access(existing, os.W_OK)


def _visible_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def set_up(step: Step, channels: Channels, environment: dict[str, Any] | None, waits: bool = False) -> list[str]:
    """Makes the channels, and returns the command line. With `waits`, the stage stops before its turn."""
    with saving(channels.folder):
        channels.create()
        return _command(step, channels, environment, waits)


def _command(step: Step, channels: Channels, environment: dict[str, Any] | None, waits: bool) -> list[str]:
    if step.stage.run is not None:
        return shell.bash(step.stage.run)
    module = BUILTINS.get(step.uses or "")
    request = channels.folder / "request.json"
    typed = step.params if module else step.stage.params
    request.write_text(json.dumps({"uses": step.uses, "module": module, "params": step.params, "typed": typed}))
    python = f"{environment['folder']}/venv/bin/python" if environment else sys.executable
    late_variables = [str(channels.late_variables)] if waits else []
    return [python, "-P", "-m", "jobrunner.sdk.worker", str(request), *late_variables]

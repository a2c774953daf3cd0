"""Running the script once, on one side, with the probe in it."""

import json
import os
import pickle
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jobrunner.api import Context, Failed
from jobrunner.base import causes, shell, text, tree

from ..shared import injecting
from . import Params, Side
from .observations import Report
from .plan import PLAN_FILE, REFUSAL_FILE, REPORT_FILE, Plan
from .tape import TENSORS_FILE

_POLL_SECONDS = 0.05
_DOING = {
    "record": "recording side {}",
    "follow": "handing side {} the values of a",
    "perturb": "measuring the rounding of side {}",
    "free": "running side {} by itself",
}


@dataclass(frozen=True)
class Run:
    """There is no `report` if it never called a module, or died. `failure` completes a sentence about the command."""

    report: Report | None
    failure: str
    seconds: float


class Runner:
    """Of one side."""

    def __init__(self, name: str, side: Side, params: Params, ctx: Context) -> None:
        self.name, self._side, self._command, self._ctx = name, side, params.run, ctx
        self._directory = Path(params.directory or ".")
        if not self._directory.is_dir():
            raise Failed(f"directory: there is no folder {os.path.abspath(self._directory)}")
        installs = json.loads(os.environ["JOBRUNNER_INSTALLS"])
        if side.install and side.install not in installs:
            raise Failed(f"{name}.install: '{side.install}' is not an install stage that this one `needs`")
        self._installed: dict[str, Any] = installs.get(side.install, {})
        venv = f"{self._installed['folder']}/venv" if self._installed else side.venv
        self._venv = Path(os.path.abspath(venv)) if venv else None
        if self._venv and not (self._venv / "bin/python").exists():
            raise Failed(f"{name}.venv: {side.venv} is not a virtual environment")

    def run(self, plan: Plan) -> Run:
        plan.folder.mkdir()
        (plan.folder / PLAN_FILE).write_bytes(pickle.dumps(plan))
        doing, began = _DOING[plan.role].format(self.name), time.monotonic()
        for stream in (sys.stdout, sys.stderr):
            print(f"--- {doing}", file=stream, flush=True)
        tree.adopt_orphans()
        command = shell.bash(self._command)
        process = subprocess.Popen(command, cwd=self._directory, env=self._variables(plan))
        report, shown = None, None
        while process.poll() is None and not (report and report.stop) and not (plan.folder / REFUSAL_FILE).exists():
            if shown != (size := _size(plan.tape_folder / TENSORS_FILE)):
                self._ctx.progress(doing=doing, recorded=text.size(shown := size))
            time.sleep(_POLL_SECONDS)
            report = report or _report(plan)
        code = process.returncode
        _kill_what_is_left(process)
        return self.ended(plan, code, began)

    def ended(self, plan: Plan, code: int | None, began: float) -> Run:
        """`code` is None if the command was stopped."""
        if (plan.folder / REFUSAL_FILE).exists():
            raise Failed((plan.folder / REFUSAL_FILE).read_text())
        if report := _report(plan):
            self._require_its_own_code(report)
        if not code or (report and report.stop):
            return Run(report, "", time.monotonic() - began)
        failure = causes.explain_signal(-code) if code < 0 else f"exited with code {code}; see stderr"
        return Run(report, failure, time.monotonic() - began)

    def _variables(self, plan: Plan) -> dict[str, str]:
        variables = {"PYTHONHASHSEED": "0", **os.environ}
        # This stage itself runs in the environment of the job's last install, which may be the other side's.
        programs = variables.get("PATH", os.defpath).split(os.pathsep)
        if "JOBRUNNER_ENVIRONMENT" in variables:
            programs.remove(f"{variables.pop('VIRTUAL_ENV')}/bin")
        if self._venv:
            variables["VIRTUAL_ENV"] = str(self._venv)
            programs.insert(0, str(self._venv / "bin"))
        variables |= {"PATH": os.pathsep.join(programs), **self._side.env}
        injected = injecting.variables(f"{__package__}.probe.start", str(plan.folder / PLAN_FILE), in_any_python=True)
        if "PYTHONPATH" in self._side.env:
            injected["PYTHONPATH"] += os.pathsep + self._side.env["PYTHONPATH"]
        return variables | injected

    def _require_its_own_code(self, report: Report) -> None:
        """Or both sides would run the same code, and agree."""
        if self._venv and Path(report.prefix).resolve() != self._venv.resolve():
            raise Failed(
                f"side {self.name} ran in {report.prefix}, not in its own environment; "
                "begin the command with plain `python`, or `python -m`"
            )
        modules = self._installed.get("modules", [])
        origins = {module: report.packages[module][0] for module in modules if module in report.packages}
        if modules and not origins:
            raise Failed(f"side {self.name} never imported {text.some(modules)}, which was installed for it")
        for module, origin in origins.items():
            if not Path(origin).resolve().is_relative_to(Path(self._installed["folder"]).resolve()):
                raise Failed(f"side {self.name} imported {module} from {origin}, not from what was installed for it")


def _size(file: Path) -> int:
    return file.stat().st_size if file.exists() else 0


def _report(plan: Plan) -> Report | None:
    file = plan.folder / REPORT_FILE
    report: Report | None = pickle.loads(file.read_bytes()) if file.exists() else None
    return report


def _kill_what_is_left(process: subprocess.Popen[bytes]) -> None:
    """Parents first, so that no shell goes on to its next command. None of them may outlive this run and save."""
    while pids := tree.descendants(os.getpid()):
        tree.send(pids, signal.SIGKILL)
        process.wait()
        for pid in pids:
            with suppress(ChildProcessError):  # its own parent has waited for it, or has yet to die
                os.waitpid(pid, 0)

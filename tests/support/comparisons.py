"""The diff stage on a Python function, with each run in a fork that has torch already."""

import json
import os
import pickle
import signal
import sys
import time
import traceback
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import torch

from jobrunner.api import Context
from jobrunner.stages.diff import Params, Side, runs, stage
from jobrunner.stages.diff.plan import PLAN_FILE
from jobrunner.stages.diff.probe import script, start


def _in_a_fork(function):
    def run(runner, plan):
        plan.folder.mkdir()
        (plan.folder / PLAN_FILE).write_bytes(pickle.dumps(plan))
        if not (pid := os.fork()):
            _be_the_script(function, runner.name, plan)
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        return runner.ended(plan, 0 if code == -signal.SIGKILL else code, time.monotonic())

    return run


def _be_the_script(function, side, plan):
    code, at_exit = 0, []
    try:
        torch.set_num_threads(1)
        script._wait_to_be_killed = lambda: os.kill(os.getpid(), signal.SIGKILL)
        script.atexit = SimpleNamespace(register=at_exit.append)
        start.start(str(plan.folder / PLAN_FILE))
        function(side)
    except BaseException:
        traceback.print_exc()
        code = 1
    finally:
        try:
            at_exit.pop()()
            sys.stderr.flush()
        finally:
            os._exit(code)


def compared(function, folder, **params):
    """`function` is given "a" or "b". Returns what the stage reported."""
    scratch = Path(folder, f"scratch-{len(os.listdir(folder))}")
    scratch.mkdir()
    events = scratch / "events.jsonl"
    variables = {"JOBRUNNER_OUT": scratch, "JOBRUNNER_SCRATCH": scratch, "JOBRUNNER_EVENTS": events}
    variables = {name: str(value) for name, value in variables.items()} | {"JOBRUNNER_INSTALLS": "{}"}
    with mock.patch.dict(os.environ, variables), mock.patch.object(runs.Runner, "run", _in_a_fork(function)):
        stage.diff(Params("unused", a=Side(), b=Side(), **params), Context())
    reported = [json.loads(line) for line in events.read_text().splitlines()]

    def of(kind, key):
        return {event[key]: event for event in reported if event["event"] == kind}

    found = SimpleNamespace(
        faults=list(of("fault", "key").values()),
        checks=of("check", "name"),
        info={name: event["value"] for name, event in of("info", "name").items()},
        notes=list(of("note", "text")),
        curves={line: [y for _, y in event["points"]] for line, event in of("curve", "line").items()},
        gaps={event["name"]: event["why"] for event in reported if event.get("state") == "unjudged"},
    )
    found.is_ok = all(check["ok"] for check in found.checks.values()) and not found.gaps
    return found

"""The diff stage on a script, with each run in a fork of a process that has imported torch already."""

import json
import multiprocessing
import os
import pickle
import runpy
import signal
import textwrap
import time
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from jobrunner.api import Context
from jobrunner.stages.diff import Params, runs, stage
from jobrunner.stages.diff.plan import PLAN_FILE

FORKS = multiprocessing.get_context("forkserver")
_FOR_COMPILING = ["torch._dynamo.backends.debugging", "torch._functorch.aot_autograd", "networkx"]
FORKS.set_forkserver_preload(["torch", "torch._dynamo", *_FOR_COMPILING, "jobrunner.stages.diff.probe.script"])


def _be_the_script(file, side, plan_file, variables):
    import torch

    from jobrunner.stages.diff.probe import process, script, start

    os.environ.update(variables)
    os.chdir(file.parent)
    torch.set_num_threads(1)
    at_exit = []
    process._wait_to_be_killed = lambda: os.kill(os.getpid(), signal.SIGKILL)
    script.atexit = SimpleNamespace(register=at_exit.append)
    start.start(plan_file)
    try:
        runpy.run_path(str(file), {"B": side == "b"}, "__main__")
    finally:
        at_exit.pop()()


def compared(folder, *parts, **params):
    """The script is made of the parts, and `B` is true in it on side b. Returns what the stage reported."""
    file = Path(folder, "train.py")
    file.write_text("\n".join(map(textwrap.dedent, parts)))
    scratch = Path(folder, f"scratch-{len(os.listdir(folder))}")
    scratch.mkdir()
    events = scratch / "events.jsonl"
    variables = {"JOBRUNNER_OUT": scratch, "JOBRUNNER_SCRATCH": scratch, "JOBRUNNER_EVENTS": events}
    variables = {name: str(value) for name, value in variables.items()} | {"JOBRUNNER_INSTALLS": "{}"}

    def run(runner, plan):
        plan.folder.mkdir()
        (plan.folder / PLAN_FILE).write_bytes(pickle.dumps(plan))
        process = FORKS.Process(target=_be_the_script, args=(file, runner.name, plan.folder / PLAN_FILE, variables))
        process.start()
        process.join()
        return runner.ended(plan, None if process.exitcode == -signal.SIGKILL else process.exitcode, time.monotonic())

    with mock.patch.dict(os.environ, variables), mock.patch.object(runs.Runner, "run", run):
        stage.diff(Params("unused", **params), Context())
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

"""Slurm: one array task for each revision. The nodes see this machine's files and its Python."""

import math
import shlex
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

from ...records.store import saving
from .. import order as orders
from ..receipt import Receipt
from .base import NO_GPU, Host, HostError, Request, State, Unanswered, call

_SCRIPT = "job.sh"
_ENDED = ("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED")
_ON_A_NODE = ("RUNNING", "COMPLETING", "SIGNALING", "STAGE_OUT")
# Left to itself, Slurm would give the audit one core.
_CORES = 4
# A user's defaults for squeue and scancel would hide the job, which would then look finished.
_FILTERS = ("ACCOUNT", "LICENSES", "NAMES", "PARTITION", "QOS", "STATE", "STATES", "USER", "USERS", "INTERACTIVE")
_UNFILTERED = {f"{tool}_{name}": None for tool in ("SQUEUE", "SCANCEL") for name in _FILTERS}


def _spool(request: Request) -> Path:
    return request.folders[0].absolute() / ".slurm" / request.name


def script(spool: Path) -> str:
    # Without exec, the shell would get the scheduler's SIGTERM and the runner would not.
    runner = shlex.join([sys.executable, "-P", "-m", "jobrunner.hosts.in_place", str(spool)])
    return f'#!/bin/sh\nexec {runner} "$SLURM_ARRAY_TASK_ID" "${{SLURM_RESTART_COUNT:-0}}"\n'


def command(request: Request) -> list[str]:
    spool = _spool(request)
    if "\\" in str(spool):
        raise HostError(f"Slurm cannot write a log under a path with a backslash; choose another --out than {spool}")
    return [
        "sbatch",
        "--parsable",
        f"--job-name={request.name}",
        f"--array=0-{len(request.folders) - 1}",
        f"--time={math.ceil((request.limit or 0) / 60)}",
        "--nodes=1",
        f"--cpus-per-task={_CORES}",
        *([] if request.flavor == NO_GPU else [f"--gres=gpu:{request.flavor or 1}"]),
        "--requeue",
        "--export=ALL",
        "--open-mode=append",
        f"--output={str(spool).replace('%', '%%')}/%a.log",
        *request.host_options,
        str(spool / _SCRIPT),
    ]


def _task(receipt: Receipt) -> tuple[str, str, str] | None:
    """Its id, state and reason. squeue needs no accounting, and remembers a job for some minutes after its end."""
    argv = ["squeue", "--noheader", "--all", "--array", "--states=all", f"--name={receipt.submission}"]
    for line in call([*argv, "--format=%K|%i|%T|%r"], env=_UNFILTERED).splitlines():
        index, job, state, reason = line.split("|", 3)
        if index == str(receipt.index):
            return job, state, reason
    return None


class Slurm(Host):
    title = "Slurm"
    takes = ("flavor", "host_option")
    allowance = 180
    shares_files = True
    billing = "still holds its place on the cluster"

    def preview(self, request: Request) -> str:
        return f"{shlex.join(command(request))}\n\n{_SCRIPT}:\n{script(_spool(request))}"

    def prepare(self, request: Request, order: str) -> dict[str, str]:
        command(request)
        call(["sinfo", "--noheader"])
        with saving(spool := _spool(request)):
            spool.mkdir(parents=True)
            (spool / orders.FILE_NAME).write_text(order)
            (spool / _SCRIPT).write_text(script(spool))
        return {"spool": str(spool)}

    def start(self, request: Request, receipt: Receipt) -> None:
        try:
            call(command(request), env=request.secrets)
        except HostError as error:
            raise (Unanswered(str(error)) if "timed out" in str(error) else error) from None

    def state(self, receipt: Receipt) -> State:
        if not (task := _task(receipt)):
            return State("unknown", "not in the queue")
        job, state, reason = task
        detail = f"job {job} {state}" + ("" if reason == "None" else f" ({reason})")
        if state in (*_ENDED, "TIMEOUT"):
            return State("ended", detail, finished=state == "COMPLETED" or reason == "NonZeroExitCode")
        return State("running" if state in _ON_A_NODE else "waiting", detail)

    def log(self, receipt: Receipt) -> Iterable[str]:
        path = Path(receipt.place["spool"], f"{receipt.index}.log")
        return path.read_text(errors="replace").split("\n")[:-1] if path.exists() else []

    def download(self, receipt: Receipt, folder: Path) -> None:
        if (ending := Path(receipt.place["spool"], str(receipt.index))).exists():
            shutil.copytree(ending, folder, dirs_exist_ok=True)

    def cancel(self, receipt: Receipt) -> None:
        if task := _task(receipt):
            call(["scancel", task[0]], env=_UNFILTERED)


HOST = Slurm()

"""Slurm: one array task for each revision. The nodes see this machine's files and its Python."""

import math
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ...records.store import saving
from .. import order as orders
from ..receipt import Receipt
from .base import NO_GPU, Host, HostError, Request, State, Unanswered, call

_SCRIPT = "job.sh"
_ENDED = (
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
)
_ON_A_NODE = ("RUNNING", "COMPLETING", "SIGNALING", "STAGE_OUT")
# Left to itself, Slurm would give the audit one core.
_CORES = 4
# A user's defaults for squeue and scancel would hide the job, which would then look finished.
_FILTERS = ("ACCOUNT", "LICENSES", "NAMES", "PARTITION", "QOS", "STATE", "STATES", "USER", "USERS", "INTERACTIVE")
_UNFILTERED = {f"{tool}_{name}": None for tool in ("SQUEUE", "SCANCEL") for name in _FILTERS}
#: The key in a receipt's `place` of the value for --clusters. It is empty for this machine's own cluster.
_CLUSTERS = "clusters"


@dataclass(frozen=True)
class _Task:
    id: str
    state: str
    reason: str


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


def _asked_clusters(request: Request) -> str:
    """As sbatch reads them: its last flag wins, then SLURM_CLUSTERS, then SBATCH_CLUSTERS."""
    clusters = os.environ.get("SLURM_CLUSTERS") or os.environ.get("SBATCH_CLUSTERS", "")
    words = [*request.host_options, ""]
    for position, word in enumerate(words):
        if word in ("-M", "--cluster", "--clusters"):
            clusters = words[position + 1]
        elif joined := re.fullmatch(r"(?:-M|--clusters?=)(.+)", word):
            clusters = joined[1]
    return clusters


def _call_on(place: dict[str, str], tool: str, *arguments: str) -> str:
    """On the cluster that the job went to, whatever this shell has set."""
    if _CLUSTERS not in place:  # older receipts do not say, so the shell decides
        return call([tool, *arguments], env=_UNFILTERED)
    flags = [f"--clusters={place[_CLUSTERS]}"] if place[_CLUSTERS] else []
    return call([tool, *flags, *arguments], env={**_UNFILTERED, "SLURM_CLUSTERS": None})


def _queue(place: dict[str, str], name: str, columns: str) -> list[list[str]]:
    """squeue needs no accounting, and remembers a job for some minutes after its end."""
    listing = _call_on(place, "squeue", "--noheader", "--all", "--array", "--states=all", f"--name={name}", columns)
    # Some versions head each cluster's rows with its name, even with --noheader.
    return [line.split("|", 3) for line in listing.splitlines() if "|" in line]


def _task(receipt: Receipt) -> _Task | None:
    clusters = receipt.place.get(_CLUSTERS, "")
    if "," in clusters or clusters == "all":
        # sbatch's answer was lost. Job ids repeat among clusters, and scancel would use only the first of them.
        rows = _queue(receipt.place, receipt.submission, "--Format=Cluster:200|")
        if not rows:
            return None
        receipt.place[_CLUSTERS] = rows[0][0].strip()
    for index, job_id, state, reason in _queue(receipt.place, receipt.submission, "--format=%K|%i|%T|%r"):
        if index == str(receipt.index):
            return _Task(job_id, state, reason)
    return None


class Slurm(Host):
    title = "Slurm"
    takes = ("--flavor", "--host-option")
    allowance = 180
    shares_files = True
    billing = "still holds its place on the cluster"

    def preview(self, request: Request) -> str:
        return f"{shlex.join(command(request))}\n\n{_SCRIPT}:\n{script(_spool(request))}"

    def prepare(self, request: Request, order: str) -> dict[str, str]:
        command(request)
        spool = _spool(request)
        place = {"spool": str(spool), _CLUSTERS: _asked_clusters(request)}
        _queue(place, request.name, "--format=%i")  # a job is not sent where it could not be followed
        with saving(spool):
            spool.mkdir(parents=True)
            (spool / orders.FILE_NAME).write_text(order)
            (spool / _SCRIPT).write_text(script(spool))
        return place

    def start(self, request: Request, receipt: Receipt) -> None:
        try:
            answer = call(command(request), env=request.secrets)
        except HostError as error:
            if "timed out" in str(error):
                raise Unanswered(str(error)) from None
            raise
        if chosen := re.search(r"^\d+;(\S+)$", answer, re.MULTILINE):
            receipt.place[_CLUSTERS] = chosen[1]

    def state(self, receipt: Receipt) -> State:
        task = _task(receipt)
        if not task:
            return State("unknown", "not in the queue")
        detail = f"job {task.id} {task.state}"
        if receipt.place.get(_CLUSTERS):
            detail += f" on {receipt.place[_CLUSTERS]}"
        if task.reason != "None":
            detail += f" ({task.reason})"
        if task.state in _ENDED:
            return State("ended", detail, finished=task.state == "COMPLETED" or task.reason == "NonZeroExitCode")
        return State("running" if task.state in _ON_A_NODE else "waiting", detail)

    def log(self, receipt: Receipt) -> Iterable[str]:
        path = Path(receipt.place["spool"], f"{receipt.index}.log")
        return path.read_text(errors="replace").split("\n")[:-1] if path.exists() else []

    def download(self, receipt: Receipt, folder: Path) -> None:
        if (ending := Path(receipt.place["spool"], str(receipt.index))).exists():
            shutil.copytree(ending, folder, dirs_exist_ok=True)

    def cancel(self, receipt: Receipt) -> None:
        if task := _task(receipt):
            _call_on(receipt.place, "scancel", task.id)


HOST = Slurm()

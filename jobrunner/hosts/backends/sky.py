"""SkyPilot: one cluster for each revision, which deletes itself when the job ends. Results outlive it in a bucket."""

import json
import re
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ...base.text import inert
from ..receipt import Receipt
from . import hub
from .base import BUNDLE, NO_GPU, STOCK_IMAGE, Host, HostError, Request, State, call

_WORKDIR = "workdir"
_IDLE_MINUTES = 5
# `sky logs` exits with the job's state: failed, not finished, not found, cancelled.
_LOG_CODES = (0, 100, 101, 102, 103)
_JOB_PREFIX = re.compile(r"^\([^()]*, pid=\d+[^()]*\) ?")
_DOWNLOADS = {"s3": ["aws", "s3", "sync"], "gs": ["gcloud", "storage", "rsync", "--recursive"]}


def _bucket(request: Request) -> str:
    url = (request.bucket or "").rstrip("/")
    if not re.fullmatch(rf"(?:s3://|gs://|{hub.BUCKETS}[\w.-]+/)[\w.-]+", url):
        raise HostError(f"--bucket: '{url}' should be s3://<name>, gs://<name> or {hub.BUCKETS}<owner>/<name>")
    return url


def task(request: Request, index: int) -> dict[str, Any]:
    name = f"{request.name}-{index}"
    # SkyPilot has no time limit of its own. With --foreground, only the runner is signalled, and it saves first.
    limited = ["timeout", "--foreground", "--kill-after=60", str(request.limit)]
    return {
        "name": name,
        "workdir": _WORKDIR,
        "resources": {
            "image_id": f"docker:{request.image or STOCK_IMAGE}",
            **({} if request.flavor == NO_GPU else {"accelerators": request.flavor}),
            "autostop": {"idle_minutes": _IDLE_MINUTES, "down": True, "wait_for": "jobs"},
        },
        "file_mounts": {"/out": {"source": _bucket(request), "mode": "MOUNT"}},
        "secrets": dict.fromkeys(request.secrets),
        "run": shlex.join(["exec", *limited, "python3", BUNDLE, f"/out/{name}", str(index)]),
    }


def launch(request: Request, index: int) -> list[str]:
    name = f"{request.name}-{index}"
    secrets = [f"--secret={secret}" for secret in request.secrets]  # it reads the value from its environment
    return [
        "sky",
        "launch",
        "--yes",
        "--detach-run",
        f"--cluster={name}",
        *secrets,
        *request.host_options,
        f"{name}.yaml",
    ]


def _json(argv: list[str], opening: str) -> Any:
    """SkyPilot may print its server's messages before the document."""
    output = inert(call([*argv, "--output=json"]))
    try:
        start = [found.start() for found in re.finditer(opening, output, re.MULTILINE)][-1]
        return json.JSONDecoder().raw_decode(output, start)[0]
    except (IndexError, ValueError):
        raise HostError(f"`{shlex.join(argv[:2])}` printed no JSON; SkyPilot 0.14 or newer is needed") from None


def _cluster_status(name: str) -> str | None:
    clusters = _json(["sky", "status", "--refresh", name], r"^\[\]?$")
    return next((cluster["status"] for cluster in clusters if cluster["name"] == name), None)


class Sky(Host):
    title = "SkyPilot"
    takes = ("--flavor", "--image", "--bucket", "--host-option")
    needs = (("--flavor", "H100:1"), ("--bucket", "s3://my-bucket"))

    def preview(self, request: Request) -> str:
        return "\n".join(
            f"{shlex.join(launch(request, index))}\n{json.dumps(task(request, index), indent=1)}"
            for index in range(len(request.folders))
        )

    def prepare(self, request: Request, order: str) -> dict[str, str]:
        bucket = _bucket(request)
        _cluster_status(f"{request.name}-0")
        # Found out now, not once the cluster has been paid for and is gone.
        if bucket.startswith(hub.BUCKETS):
            hub.make_private(hub.bucket_id(bucket))
        else:
            call([_DOWNLOADS[bucket[:2]][0], "--version"])
        (request.scratch / _WORKDIR).mkdir()
        (request.scratch / BUNDLE).rename(request.scratch / _WORKDIR / BUNDLE)
        return {"bucket": bucket}

    def start(self, request: Request, receipt: Receipt) -> None:
        (request.scratch / f"{receipt.name}.yaml").write_text(json.dumps(task(request, receipt.index)))
        try:
            call(launch(request, receipt.index), env=request.secrets, cwd=request.scratch, timeout=None, merged=True)
        except HostError:
            # A launch that fails half way leaves machines that have no autostop yet.
            if self.state(receipt).phase != "running":
                self.release(receipt)
            raise

    def state(self, receipt: Receipt) -> State:
        if not (status := _cluster_status(receipt.name)):
            return State("unknown", "the cluster is gone")
        if status != "UP":
            return State("ended" if status in ("STOPPED", "AUTOSTOPPING") else "waiting", f"cluster {status}")
        queues = _json(["sky", "queue", receipt.name], r"^\{\}?$")
        if receipt.name not in queues:
            raise HostError(f"`sky queue` cannot reach the cluster {receipt.name}")
        job = next((job["status"] for job in queues[receipt.name]), "INIT")
        if job in ("INIT", "PENDING", "SETTING_UP"):
            return State("waiting", job)
        return State("running" if job == "RUNNING" else "ended", job, finished=job == "SUCCEEDED")

    def log(self, receipt: Receipt) -> Iterable[str]:
        lines = inert(call(["sky", "logs", "--no-follow", receipt.name], accept=_LOG_CODES)).split("\n")[:-1]
        # The job's own lines are those that it prefixes; the others are about this request.
        return [_JOB_PREFIX.sub("", line) for line in lines if _JOB_PREFIX.match(line)]

    def download(self, receipt: Receipt, folder: Path) -> None:
        bucket = receipt.place["bucket"]
        if bucket.startswith(hub.BUCKETS):
            hub.download(hub.bucket_id(bucket), receipt.name, folder)
            return
        try:
            call([*_DOWNLOADS[bucket[:2]], f"{bucket}/{receipt.name}/", str(folder)], timeout=None)
        except HostError as error:
            if "matched no objects" not in str(error) and "Did not find existing container" not in str(error):
                raise

    def cancel(self, receipt: Receipt) -> None:
        if self.state(receipt).phase == "running":
            call(["sky", "cancel", "--yes", "--all", receipt.name])
        else:
            self.release(receipt)

    def release(self, receipt: Receipt) -> None:
        if _cluster_status(receipt.name):
            call(["sky", "down", "--yes", receipt.name], timeout=None)


HOST = Sky()

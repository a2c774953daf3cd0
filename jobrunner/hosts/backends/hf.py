"""Hugging Face Jobs. The bundle and the results both pass through a private bucket."""

import json
import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ...base.errors import suggest
from ...base.text import duration
from ...report import terminal
from ..receipt import Receipt
from . import hub
from .base import BUNDLE, STOCK_IMAGE, Host, HostError, Refused, Request, State, Unanswered

_LABEL = "jobrunner"
_UNIT_SECONDS = {"second": 1, "minute": 60, "hour": 3600}


def job(request: Request, bucket: str, index: int) -> dict[str, Any]:
    """The arguments of `run_job`. Each submission has folders of its own, so none overwrites a queued job's."""
    name, volume = f"{request.name}-{index}", {"type": "bucket", "source": bucket}
    return {
        "image": request.image or STOCK_IMAGE,
        "command": ["python3", f"/in/{BUNDLE}", "/out", str(index)],
        "flavor": request.flavor,
        "timeout": request.limit,
        "labels": {"name": name, _LABEL: name},
        "secrets": dict(request.secrets),
        "volumes": [
            {**volume, "path": f"{request.name}-in", "mount_path": "/in", "read_only": True},
            {**volume, "path": name, "mount_path": "/out", "read_only": False},
        ],
    }


def _cost(request: Request) -> str:
    """The service would take any flavor's name from the client, so it is checked here."""
    with hub.client("list its hardware") as api:
        offered = {hardware.name: hardware for hardware in api.list_jobs_hardware()}
    hardware = offered.get(request.flavor or "")
    if not hardware:
        hint = suggest(request.flavor or "", offered)
        listed = "" if hint.startswith("choose") else f" (choose from: {', '.join(offered)})"
        raise HostError(f"--flavor: Hugging Face has no '{request.flavor}'; {hint}{listed}")
    jobs, limit = len(request.folders), request.limit or 0
    rate = f"{hardware.name} at ${hardware.unit_cost_usd:g} per {hardware.unit_label}"
    if request.namespace:
        rate += f", billed to {request.namespace}"
    span = f"{jobs} jobs of at most {duration(limit)}" if jobs > 1 else f"at most {duration(limit)}"
    if hardware.unit_label not in _UNIT_SECONDS:
        return f"{rate}, {span}"
    most = jobs * math.ceil(limit / _UNIT_SECONDS[hardware.unit_label]) * hardware.unit_cost_usd
    cents = math.ceil(round(most * 100, 6))
    return f"{rate}, {span}: up to ${cents / 100:.2f}"


def _namespace(request: Request) -> str | None:
    if request.namespace and not re.fullmatch(r"\w[\w.-]*", request.namespace, re.ASCII):
        raise HostError(f"--namespace: '{request.namespace}' should be the name of an organisation, such as my-lab")
    return request.namespace


def _job_id(receipt: Receipt) -> str | None:
    if "job" not in receipt.place:
        with hub.client("list jobs") as api:
            labels, owner = {_LABEL: receipt.name}, receipt.place["owner"]
            for found in api.list_jobs(labels=labels, namespace=owner, timeout=hub.PATIENCE_SECONDS):
                if (found.labels or {}).get(_LABEL) == receipt.name:
                    receipt.place["job"] = found.id
    return receipt.place.get("job")


class HuggingFace(Host):
    title = "Hugging Face Jobs"
    takes = ("--flavor", "--image", "--bucket", "--namespace")
    needs = (("--flavor", "h200"),)

    def preview(self, request: Request) -> str:
        owner = _namespace(request) or "<you>"
        bucket = hub.bucket_id(request.bucket) if request.bucket else f"{owner}/jobrunner"
        try:
            cost = _cost(request)
        except (Refused, Unanswered) as error:
            cost = f"The flavor and its price were not checked: {error}"
        shown = {"namespace": owner, "secrets": dict.fromkeys(request.secrets, "***")}
        jobs = [json.dumps(job(request, bucket, index) | shown, indent=1) for index in range(len(request.folders))]
        return "\n".join([cost, f"Upload: {hub.BUCKETS}{bucket}/{request.name}-in/{BUNDLE}", *jobs])

    def prepare(self, request: Request, order: str) -> dict[str, str]:
        namespace = _namespace(request)
        chosen_bucket = request.bucket and hub.bucket_id(request.bucket)
        with hub.client("say who you are") as api:
            user = api.whoami()["name"]
        owner = namespace or user
        bucket = chosen_bucket or f"{owner}/jobrunner"
        terminal.say(_cost(request))
        hub.make_private(bucket)
        files: list[tuple[str | Path | bytes, str]] = [(request.scratch / BUNDLE, f"{request.name}-in/{BUNDLE}")]
        # A bucket has no empty folders, and a job fails on a mount that does not exist.
        files += [(b"", f"{request.name}-{index}/.keep") for index in range(len(request.folders))]
        with hub.client(f"store the bundle in {bucket}") as api:
            api.batch_bucket_files(bucket, add=files)
        return {"owner": owner, "bucket": bucket}

    def start(self, request: Request, receipt: Receipt) -> None:
        from huggingface_hub import Volume

        arguments = job(request, receipt.place["bucket"], receipt.index)
        arguments["volumes"] = [Volume(**volume) for volume in arguments["volumes"]]
        with hub.client("start the job") as api:
            started = api.run_job(namespace=receipt.place["owner"], **arguments)
        receipt.place["job"] = started.id
        terminal.say(started.url)

    def state(self, receipt: Receipt) -> State:
        if not (job_id := _job_id(receipt)):
            return State("unknown", "no such job")
        try:
            with hub.client("describe the job") as api:
                status = api.inspect_job(job_id=job_id, namespace=receipt.place["owner"]).status
        except hub.Missing:
            return State("unknown", f"no job {job_id} for this login")
        stage = getattr(status.stage, "value", status.stage)
        detail = f"{stage}: {status.message}" if status.message else stage
        if stage in ("COMPLETED", "CANCELED", "ERROR", "DELETED"):
            return State("ended", detail, finished=stage == "COMPLETED")
        return State("running" if stage == "RUNNING" else "waiting", detail)

    def log(self, receipt: Receipt) -> Iterable[str]:
        # The client's own following ends early while a job is scheduled, and cannot watch two jobs.
        if job_id := _job_id(receipt):
            with hub.client("send the job's log") as api:
                yield from api.fetch_job_logs(job_id=job_id, namespace=receipt.place["owner"], follow=False)

    def download(self, receipt: Receipt, folder: Path) -> None:
        hub.download(receipt.place["bucket"], receipt.name, folder)

    def cancel(self, receipt: Receipt) -> None:
        if job_id := _job_id(receipt):
            with hub.client("cancel the job") as api:
                api.cancel_job(job_id=job_id, namespace=receipt.place["owner"])


HOST = HuggingFace()

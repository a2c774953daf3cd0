"""Docker, here or wherever DOCKER_HOST points. Files are copied in and out, as a bind mount would be the daemon's."""

import os
import shlex
import tarfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ...base import digests
from ..receipt import Receipt
from ..remote.container import TURN
from .base import BUNDLE, NO_GPU, STOCK_IMAGE, Host, HostError, Request, State, call

_DAEMON = ("DOCKER_HOST", "DOCKER_CONTEXT")
_INPUTS = "inputs.tar"


def commands(request: Request, index: int) -> list[list[str]]:
    name, gpus = f"{request.name}-{index}", request.flavor or "all"
    # Containers that share a card take turns, or each would be measuring the other.
    sharing = [f"--gpus={gpus}", f"--volume=jobrunner-turn-{digests.of_value(gpus)}:/turn", f"--env={TURN}=/turn"]
    create = [
        *("docker", "create", f"--name={name}", "--init", "--shm-size=8g", "--stop-timeout=60"),
        *([] if gpus == NO_GPU else sharing),
        *(f"--env={secret}" for secret in request.secrets),  # the client reads the value from its environment
        "--entrypoint=python3",
        *request.host_options,
        *(request.image or STOCK_IMAGE, f"/in/{BUNDLE}", "/out", str(index)),
    ]
    return [create, ["docker", "cp", "-", f"{name}:/"], ["docker", "start", name]]


def _docker(receipt: Receipt, argv: Sequence[str], **options: Any) -> str:
    """On the daemon that the job went to, whatever this shell has set."""
    daemon = {name: receipt.place.get(name) for name in _DAEMON}
    return call(argv, env={**daemon, **options.pop("env", {})}, **options)


class Docker(Host):
    title = "Docker"
    takes = ("--flavor", "--image", "--host-option")
    allowance = None
    billing = "is still running, and a rented machine is billed until you give it back"

    def preview(self, request: Request) -> str:
        lines = [shlex.join(argv) for index in range(len(request.folders)) for argv in commands(request, index)]
        return "\n".join([*lines, f"(`docker cp` is given a tar of in/{BUNDLE} and an empty out/)"])

    def prepare(self, request: Request, order: str) -> dict[str, str]:
        call(["docker", "version"])
        with tarfile.open(request.scratch / _INPUTS, "w") as archive:
            # The image's user may not be root, and could not make /out.
            for name, mode in (("in", 0o755), ("out", 0o777)):
                folder = tarfile.TarInfo(name)
                folder.type, folder.mode = tarfile.DIRTYPE, mode
                archive.addfile(folder)
            archive.add(request.scratch / BUNDLE, f"in/{BUNDLE}")
        return {name: os.environ[name] for name in _DAEMON if name in os.environ}

    def start(self, request: Request, receipt: Receipt) -> None:
        create, copy, start = commands(request, receipt.index)
        _docker(receipt, create, env=request.secrets, timeout=None)  # this pulls the image
        try:
            _docker(receipt, copy, stdin=request.scratch / _INPUTS, timeout=None)
            _docker(receipt, start)
        except HostError:
            if self.state(receipt).detail.startswith("Created"):
                self.release(receipt)
            raise

    def state(self, receipt: Receipt) -> State:
        argv = ["docker", "ps", "--all", f"--filter=name=^/?{receipt.name}$", "--format={{.State}}|{{.Status}}"]
        state, _, detail = _docker(receipt, argv).strip().partition("|")
        if not state:
            return State("unknown", "no such container")
        return State("running" if state in ("running", "paused", "restarting") else "ended", detail)

    def log(self, receipt: Receipt) -> Iterable[str]:
        return _docker(receipt, ["docker", "logs", receipt.name], merged=True).split("\n")[:-1]

    def download(self, receipt: Receipt, folder: Path) -> None:
        if self.state(receipt).phase == "unknown":
            return
        try:
            _docker(receipt, ["docker", "cp", f"{receipt.name}:/out/.", str(folder)], timeout=None)
        except HostError as error:
            if "Could not find the file" not in str(error):
                raise

    def cancel(self, receipt: Receipt) -> None:
        _docker(receipt, ["docker", "stop", receipt.name])

    def release(self, receipt: Receipt) -> None:
        if self.state(receipt).phase == "ended":
            _docker(receipt, ["docker", "rm", receipt.name])


HOST = Docker()

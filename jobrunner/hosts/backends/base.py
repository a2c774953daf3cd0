"""What every host provides, and the way to its command-line tool."""

import os
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ...base.errors import UserError
from ...base.text import one_line
from ..receipt import Receipt

#: Has gcc and Python's headers, which Triton needs. The Dockerfile starts from it, and adds g++.
STOCK_IMAGE = "pytorch/pytorch:2.11.0-cuda12.8-cudnn9-runtime"
NO_GPU = "cpu"
BUNDLE = "bundle.zip"


class HostError(UserError):
    """The host said no, or could not be asked."""


class Refused(HostError):
    """The host's answer was no, so nothing was carried out."""


class Unanswered(HostError):
    """A request went out and no answer came, so it may have been carried out."""


@dataclass(frozen=True)
class State:
    """`detail` is in the host's own words. `finished` says that the runner reached its end, so results are due."""

    phase: Literal["waiting", "running", "ended", "unknown"]
    detail: str = ""
    finished: bool = False

    @property
    def is_active(self) -> bool:
        return self.phase in ("waiting", "running")


@dataclass(frozen=True)
class Request:
    """One submission. `limit` is the host's time limit in seconds; `scratch` holds the bundle."""

    name: str
    folders: Sequence[Path]
    scratch: Path
    limit: int | None
    flavor: str | None = None
    image: str | None = None
    bucket: str | None = None
    namespace: str | None = None
    host_options: Sequence[str] = ()
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)


class Host(ABC):
    title: str
    #: The flags of `submit` that mean something here, and those that have no default, each with an example.
    takes: Collection[str]
    needs: Sequence[tuple[str, str]] = ()
    #: Seconds allowed beyond the job's timeout for starting and saving. None: the host sets no limit.
    allowance: int | None = 600
    #: It sees this machine's files, so nothing is bundled and results are written in place.
    shares_files = False
    billing = "is still being billed"

    @abstractmethod
    def preview(self, request: Request) -> str:
        """Exactly what would be sent, without an account."""

    @abstractmethod
    def prepare(self, request: Request, order: str) -> dict[str, str]:
        """Check and upload, starting nothing. Returns what every receipt needs to find the job again."""

    @abstractmethod
    def start(self, request: Request, receipt: Receipt) -> None:
        """Never called twice for one job. It may add to `receipt.place`.

        A host that shares files starts every revision with the first.
        """

    @abstractmethod
    def state(self, receipt: Receipt) -> State:
        """Found by the receipt's name, as the answer to `start` may have been lost."""

    @abstractmethod
    def log(self, receipt: Receipt) -> Iterable[str]:
        """From its first line to the present."""

    @abstractmethod
    def download(self, receipt: Receipt, folder: Path) -> None:
        """Copy what the job saved into an empty folder."""

    @abstractmethod
    def cancel(self, receipt: Receipt) -> None: ...

    def release(self, receipt: Receipt) -> None:  # noqa: B027
        """Give back what the job still holds, now that its results are home."""


def call(
    argv: Sequence[str],
    *,
    env: Mapping[str, str | None] | None = None,
    accept: Collection[int] = (0,),
    timeout: float | None = 300,
    cwd: Path | None = None,
    stdin: Path = Path(os.devnull),
    merged: bool = False,
) -> str:
    """A tool's output. A variable that is None in `env` is unset; `merged` includes stderr."""
    shown = argv[0] if argv[1].startswith("-") else f"{argv[0]} {argv[1]}"
    try:
        with stdin.open("rb") as source:
            done = subprocess.run(
                argv,
                env={name: value for name, value in {**os.environ, **(env or {})}.items() if value is not None},
                cwd=cwd,
                stdin=source,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT if merged else subprocess.PIPE,
                timeout=timeout,
                encoding="utf-8",
                errors="replace",
            )
    except FileNotFoundError:
        raise HostError(f"`{argv[0]}` is not on PATH; install it, or submit from a machine that has it") from None
    except subprocess.TimeoutExpired:
        raise Unanswered(f"`{shown}` gave no answer in {timeout:.0f} seconds") from None
    if done.returncode not in accept:
        lines = [line for line in (done.stderr or done.stdout).splitlines() if line.strip()]
        reason = one_line(" ".join(lines[-4:]), 600) or f"exit code {done.returncode}"
        raise HostError(f"`{shown}` failed: {reason}")
    return done.stdout

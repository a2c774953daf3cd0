"""The runner's handle on a supervisor: start a command, pump its output, stop it."""

import os
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from ..base import tree
from . import scratch, supervisor

Sink = Callable[[bytes], None]
_START = "import sys; sys.path.append(sys.argv.pop(1)); from jobrunner.run.supervisor import main; main()"


@dataclass(frozen=True)
class Exit:
    """`code` is negative for a signal, and None when `error` says why there is none."""

    code: int | None = None
    cpu_secs: float = 0.0
    peak_rss: int = 0
    survivors: int = 0
    error: str = ""


def _cleanup(artifacts: Path | None, secrets: Sequence[str]) -> dict[str, Any]:
    return {"artifacts": artifacts and str(artifacts), "secrets": [*map(str, secrets)]}


class Supervisor:
    """Runs one command at a time. `scratch` is a private folder that goes away with the runner, however it ends."""

    _living: ClassVar[set[int]] = set()

    def __init__(self) -> None:
        self._scratch = scratch.Scratch()
        self.scratch = self._scratch.folder
        scratch.remove_abandoned()
        self._sinks: dict[int, Sink] = {}
        tree.adopt_orphans()
        self._launch()

    def _launch(self) -> None:
        self._channel, theirs = socket.socketpair()
        packages = str(Path(__file__).parents[2])
        inherited = [theirs.fileno(), self._scratch.lock]
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _START, packages, *map(str, inherited), str(self.scratch)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=inherited,
                start_new_session=True,  # out of reach of a SIGKILL sent to the runner's group
            )
        self._living.add(self._process.pid)

    def start(
        self,
        argv: list[str],
        cwd: Path,
        env: dict[str, str],
        stdout: Sink,
        stderr: Sink,
        *,
        artifacts: Path | None = None,
        secrets: Sequence[str] = (),
    ) -> None:
        """If the runner dies, the supervisor takes the `secrets` out of the folder `artifacts`."""
        self._start({"argv": argv, "cwd": str(cwd), "env": env, **_cleanup(artifacts, secrets)}, stdout, stderr)

    def start_held(self, argv: list[str], cwd: Path, env: dict[str, str]) -> None:
        """The command's standard input stays open until `release`, and its output stays in the pipes."""
        self._start({"argv": argv, "cwd": str(cwd), "env": env, "held": True}, lambda _: None, lambda _: None)

    def release(self, stdout: Sink, stderr: Sink, *, artifacts: Path, secrets: Sequence[str]) -> None:
        self._sinks = dict(zip(self._sinks, (stdout, stderr), strict=True))
        with suppress(ConnectionError):
            supervisor.send(self._channel, _cleanup(artifacts, secrets))

    def _start(self, request: dict[str, Any], stdout: Sink, stderr: Sink) -> None:
        (out, out_end), (err, err_end) = os.pipe(), os.pipe()
        self._sinks = {out: stdout, err: stderr}
        with suppress(ConnectionError):  # poll reports a supervisor that has died
            supervisor.send(self._channel, request, (out_end, err_end))
        os.close(out_end)
        os.close(err_end)

    def has_ended(self) -> bool:
        return bool(select.select([self._channel], [], [], 0)[0])

    def poll(self, seconds: float) -> Exit | None:
        """Pump output for this long, or until the command and all its descendants are gone."""
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            if self._pump(left, self._channel.fileno()):
                return self._finish()
        return None

    def stop(self) -> None:
        with suppress(ConnectionError):
            supervisor.send(self._channel, {})

    def processes(self) -> list[int]:
        return tree.descendants(self._process.pid)

    def close(self) -> None:
        self._close_pipes()
        self._scratch.close()
        self._channel.close()
        self._process.wait()
        self._living.discard(self._process.pid)

    def _pump(self, seconds: float, *others: int) -> bool:
        ready = select.select([*self._sinks, *others], [], [], seconds)[0]
        for fd in ready:
            if fd in self._sinks:
                if chunk := os.read(fd, 1 << 16):
                    self._sinks[fd](chunk)
                else:
                    os.close(fd)
                    del self._sinks[fd]
        return any(fd in ready for fd in others)

    def _finish(self) -> Exit:
        try:
            ended = Exit(**supervisor.receive(self._channel)[0])
        except EOFError:
            ended = Exit(error="the process that supervised the stage was killed")
            self._replace()
        # Bounded, because on macOS an escaped orphan can hold the pipes for ever.
        give_up = time.monotonic() + 1
        while self._sinks and time.monotonic() < give_up:
            self._pump(0.05)
        self._close_pipes()
        return ended

    def _close_pipes(self) -> None:
        for fd in self._sinks:
            os.close(fd)
        self._sinks = {}

    def _replace(self) -> None:
        """The dead supervisor's children are now the runner's own."""
        self._channel.close()
        self._process.wait()
        self._living.discard(self._process.pid)
        for _ in range(200):
            spared = {pid for other in self._living for pid in (other, *tree.descendants(other))}
            orphans = [pid for pid in tree.descendants(os.getpid()) if pid not in spared]
            if not orphans:
                break
            tree.send(orphans, signal.SIGKILL)
            time.sleep(0.01)
            for pid in orphans:
                with suppress(ChildProcessError):
                    os.waitpid(pid, os.WNOHANG)
        self._launch()

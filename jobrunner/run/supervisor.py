"""The process between the runner and its stages. It adopts whatever a stage leaves behind, and
kills the whole tree when the stage ends, when the runner asks, and when the runner dies."""

import marshal
import os
import select
import signal
import socket
import subprocess
import sys
import time

from ..base import tree

GRACE_SECONDS = 2.0
# A process stuck in a driver call cannot be killed; the job must still go on.
UNKILLABLE_SECONDS = 20.0
_SHIELDED = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


def send(channel: socket.socket, message: dict, fds: tuple[int, ...] = ()) -> None:
    body = marshal.dumps(message)
    socket.send_fds(channel, [len(body).to_bytes(4)], fds)
    channel.sendall(body)


def receive(channel: socket.socket) -> tuple[dict, list[int]]:
    """Raises EOFError when the other side is gone."""
    try:
        header, fds, _, _ = socket.recv_fds(channel, 4, 2)
        body = b""
        while len(body) < int.from_bytes(header) and (more := channel.recv(int.from_bytes(header) - len(body))):
            body += more
    except ConnectionError:
        raise EOFError from None
    return marshal.loads(body), fds


def _unshield() -> None:
    for number in (*_SHIELDED, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)


class Stage:
    def __init__(self, request: dict, fds: list[int]) -> None:
        self.code: int | None = None
        self.cpu_secs = 0.0
        self.peak_rss = 0
        os.chdir(request["cwd"])
        # Not posix_spawn: it cannot start a session in conda's Python.
        self._process = subprocess.Popen(
            request["argv"],
            env=request["env"],
            stdin=subprocess.PIPE if request.get("held") else None,
            stdout=fds[0],
            stderr=fds[1],
            close_fds=False,
            start_new_session=True,
            preexec_fn=_unshield,
        )
        self.pid = self._process.pid

    def release(self) -> None:
        if self._process.stdin:
            self._process.stdin.close()

    def reap(self) -> bool:
        """Collect what has ended, and say whether anything is left."""
        while True:
            try:
                pid, status, usage = os.wait4(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if pid == 0:
                return True
            self.cpu_secs += usage.ru_utime + usage.ru_stime
            self.peak_rss = max(self.peak_rss, usage.ru_maxrss * (1024 if tree.LINUX else 1))
            if pid == self.pid:
                self.code = self._process.returncode = os.waitstatus_to_exitcode(status)

    def kill_tree(self, grace: float) -> int:
        """Returns how many processes outlived SIGKILL."""
        if self.reap():
            began = time.monotonic()
            first = tree.descendants(os.getpid())
            tree.send(first, signal.SIGTERM)
            tree.send(first, signal.SIGCONT)
            while self.reap():
                waited = time.monotonic() - began
                if waited > grace + UNKILLABLE_SECONDS:
                    return len(tree.descendants(os.getpid()))
                if waited >= grace:
                    tree.send(tree.descendants(os.getpid()), signal.SIGKILL)
                time.sleep(0.005)
        if not tree.LINUX:  # without a subreaper, orphans can be reached only through their group
            tree.send([-self.pid], signal.SIGKILL)
        return 0


def _supervise(channel: socket.socket, wakeups: int, request: dict, fds: list[int]) -> dict:
    for fd in fds:
        os.set_inheritable(fd, False)
    try:
        stage = Stage(request, fds)
    except (OSError, ValueError) as error:
        return {"error": f"could not start {request['argv'][0]}: {error}"}
    finally:
        for fd in fds:
            os.close(fd)
    try:
        while stage.reap() and stage.code is None:
            if channel.fileno() in select.select([channel.fileno(), wakeups], [], [])[0]:
                if not (cleanup := receive(channel)[0]):  # a request to stop
                    break
                request.update(cleanup)
                stage.release()
            else:
                os.read(wakeups, 4096)
    except EOFError:
        stage.kill_tree(grace=0)  # nobody is left to read its output, and a resumed run may be on its way
        raise
    survivors = stage.kill_tree(GRACE_SECONDS)
    return {"code": stage.code, "cpu_secs": stage.cpu_secs, "peak_rss": stage.peak_rss, "survivors": survivors}


def main() -> None:
    channel, scratch_lock, scratch = socket.socket(fileno=int(sys.argv[1])), int(sys.argv[2]), sys.argv[3]
    channel.set_inheritable(False)
    os.set_inheritable(scratch_lock, False)
    tree.adopt_orphans()
    for number in _SHIELDED:  # a scheduler signals every process of a job; the runner decides what follows
        signal.signal(number, signal.SIG_IGN)
    wakeups, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    last: dict = {}
    try:
        while True:
            request, fds = receive(channel)
            if fds:  # otherwise a request to stop or to go on, which crossed the stage's own end
                last = request
                send(channel, _supervise(channel, wakeups, request, fds))
    except (EOFError, ConnectionError):
        if os.path.exists(scratch):  # a runner that ends in order has removed it
            _clean_up_for_killed_runner(scratch, last)
    os._exit(0)  # the runner is waiting, and nothing needs flushing


def _clean_up_for_killed_runner(scratch: str, last_request: dict) -> None:
    # Imported here, to keep them out of every run's start.
    from pathlib import Path

    from ..base.redact import Redactor
    from . import artifacts
    from .scratch import remove

    remove(Path(scratch))
    if last_request.get("artifacts"):
        artifacts.clean(Path(last_request["artifacts"]), Redactor.of_values(last_request["secrets"]))

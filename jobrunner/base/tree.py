"""Finding, questioning and signalling a process's descendants. Light on imports: the supervisor loads it."""

import os
import signal
import sys
import time

LINUX = sys.platform == "linux"
_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """Become the parent of descendants whose own parent dies, so that none can slip away."""
    if LINUX:
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def stat_fields(pid: int) -> list[bytes]:
    """Those of /proc/PID/stat from the state on. Raises OSError if the process has ended."""
    with open(f"/proc/{pid}/stat", "rb") as stat:
        if fields := stat.read().rpartition(b")")[2].split():
            return fields
    raise ProcessLookupError(pid)


def _parents() -> dict[int, int]:
    if not LINUX:
        with os.popen("exec ps -A -o pid= -o ppid=") as listing:
            return {int(pid): int(parent) for pid, parent in map(str.split, listing)}
    parents = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            parents[int(pid)] = int(stat_fields(int(pid))[1])
        except OSError:
            continue  # it has just ended
    return parents


def descendants(root: int) -> list[int]:
    """Parents come before their children."""
    children: dict[int, list[int]] = {}
    for pid, parent in _parents().items():
        children.setdefault(parent, []).append(pid)
    found = children.pop(root, [])
    for pid in found:
        found.extend(children.pop(pid, []))
    return found


def send(pids: list[int], number: int) -> None:
    for pid in pids:
        try:  # noqa: SIM105
            os.kill(pid, number)
        except (ProcessLookupError, PermissionError):
            pass


def _answers_stack_requests(pid: int) -> bool:
    if not LINUX:
        return True
    try:
        with open(f"/proc/{pid}/status") as status:
            caught = status.read().partition("SigCgt:")[2].split()
    except OSError:
        return False
    return not caught or bool(int(caught[0], 16) >> (signal.SIGURG - 1) & 1)


def stacks(pids: list[int], path: str, patience: float = 3.0) -> str:
    """Every Python thread's stack in these processes. hook/sitecustomize.py has them write to `path`."""
    found = []
    give_up = time.monotonic() + patience
    with open(path, errors="replace") as dump:
        dump.seek(0, os.SEEK_END)
        for pid in filter(_answers_stack_requests, pids):
            if time.monotonic() > give_up:
                break
            send([pid], signal.SIGURG)
            text = ""
            for _ in range(15):
                time.sleep(0.03)
                more = dump.read()
                if text and not more:
                    break
                text += more
            if text:
                found.append(f"Process {pid}\n{text}")
    return "\n".join(found)

"""What /proc tells of a stage's processes: when they ran, and which files they hold.

inotify does not say who opened a file. But a process that did not run opened none.
"""

import os
import re
import stat
import time
from bisect import bisect_right
from collections.abc import Container
from contextlib import suppress
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from ...base import tree
from . import paths

#: The kernel accounts for a running thread's time, and advances the clock of files, only at its next tick.
TICK_NS = 20_000_000
_SECONDS_BETWEEN_LOOKS_AT_FILES = 1.0
# Any other program may be the client of a daemon that does the work for it, as docker and srun are.
_SELF_CONTAINED = {"bash", "sh", "dash", "sleep", "tee", "timeout", "time", "make", "cat", "tail", "grep", "xargs"}
_MAPPED_FILE = re.compile(r"^\S+ (\S+) \S+ \S+ \d+ +(/.*)$", re.MULTILINE)


class Ran(IntEnum):
    NOTHING = 0
    #: Only processes that report what they open from Python.
    PYTHON = 1
    ANYTHING = 2


class _Process(NamedTuple):
    program: str
    cpu_ns: int
    is_running: bool
    #: Grows whenever it collects a child, even one that came and went between two samples.
    faults_of_children: int


class Processes:
    """The descendants of this process, of which the supervisor is one."""

    def __init__(self, reporting: Container[int]) -> None:
        self._reporting = reporting
        self._is_ours = {os.getpid(): True}
        self._last: dict[int, _Process] = {}
        #: What ran up to each time, since the one before.
        self._times, self._ran = [time.time_ns()], [Ran.ANYTHING]
        self._next_look_at_files = 0.0
        #: Files that were seen open or mapped, as those of safetensors, h5py and pyarrow are.
        #: Each that is only read has its ctime when it was first seen.
        self.reading: dict[str, int] = {}
        self.writing: set[str] = set()

    @property
    def sampled_until(self) -> int:
        return self._times[-1]

    def sample(self) -> None:
        now = self._descendants()
        ran = Ran.ANYTHING
        if now and now.keys() == self._last.keys():
            ran = max(self._what_ran(pid, self._last[pid], process) for pid, process in now.items())
        self._last = now
        if ran == self._ran[-1]:
            self._times[-1] = time.time_ns()
        else:
            self._times.append(time.time_ns())
            self._ran.append(ran)
        if time.monotonic() > self._next_look_at_files:
            for pid in now:
                with suppress(OSError):
                    self._look_at_files(pid)
            self._next_look_at_files = time.monotonic() + _SECONDS_BETWEEN_LOOKS_AT_FILES

    def ran_between(self, start: int, end: int) -> Ran:
        """Times are those of `time.time_ns()`."""
        first, last = bisect_right(self._times, start), bisect_right(self._times, end + TICK_NS)
        return max(self._ran[first : last + 1]) if first <= last < len(self._times) else Ran.ANYTHING

    def _what_ran(self, pid: int, before: _Process, now: _Process) -> Ran:
        is_python = now.program.startswith("python")
        if now.faults_of_children != before.faults_of_children or not (is_python or now.program in _SELF_CONTAINED):
            return Ran.ANYTHING
        if now == before and not now.is_running:
            return Ran.NOTHING
        return Ran.PYTHON if is_python and pid in self._reporting else Ran.ANYTHING

    def _descendants(self) -> dict[int, _Process]:
        """Empty where nothing can be told. Other people's processes are looked at only once."""
        if not _counts_are_kept():
            return {}
        alive = {int(name) for name in os.listdir("/proc") if name.isdecimal()}
        self._is_ours = {pid: is_ours for pid, is_ours in self._is_ours.items() if pid in alive}
        found = {}
        for pid in alive - {os.getpid()}:
            if self._belongs(pid):
                try:
                    found[pid] = _describe(pid)
                except OSError:
                    return {}
        return found

    def _belongs(self, pid: int) -> bool:
        if pid not in self._is_ours:
            try:
                parent = int(tree.stat_fields(pid)[1])
            except PermissionError:
                parent = 0
            except OSError:
                return True  # it has just ended, and may have been ours
            self._is_ours[pid] = parent != 0 and self._belongs(parent)
        return self._is_ours[pid]

    def _look_at_files(self, pid: int) -> None:
        for descriptor in os.scandir(f"/proc/{pid}/fd"):
            with suppress(OSError):
                is_writing = descriptor.stat(follow_symlinks=False).st_mode & stat.S_IWUSR
                self._add_file(os.readlink(descriptor), is_writing=bool(is_writing))
        mapped = set(_MAPPED_FILE.findall(os.fsdecode(Path(f"/proc/{pid}/maps").read_bytes())))
        programs = {path for access, path in mapped if "x" in access}
        for access, path in mapped:
            if path not in programs:
                self._add_file(path, is_writing=access == "rw-s")

    def _add_file(self, path: str, *, is_writing: bool) -> None:
        if not path.startswith("/") or paths.is_system(path) or paths.installed_root(path):
            return
        if path.endswith("/pyvenv.cfg"):  # every Python holds it for a moment, so seeing it would be chance
            return
        if is_writing:
            self.writing.add(path)
        elif path not in self.reading:
            with suppress(OSError):
                self.reading[path] = os.stat(path).st_ctime_ns


def _describe(pid: int) -> _Process:
    fields = tree.stat_fields(pid)
    program = os.path.basename(os.readlink(f"/proc/{pid}/exe"))
    cpu_clock = (~pid << 3) | 2  # what clock_getcpuclockid() returns
    return _Process(program, time.clock_gettime_ns(cpu_clock), fields[0] != b"S", int(fields[8]))


def _counts_are_kept() -> bool:
    """Not so on macOS, nor under gVisor, where every process has had no page faults."""
    try:
        return int(tree.stat_fields(os.getpid())[7]) > 0
    except OSError:
        return False

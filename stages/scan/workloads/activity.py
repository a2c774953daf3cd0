"""What the processes below this one are doing, as Linux shows it under /proc."""

import os
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from jobrunner.base import tree

# A file that has been open for this long without growing by this much is taken for a log.
_SECONDS_OF_A_SAVE, _GROWTH_OF_A_SAVE = 30, 16 << 20


class _OpenFile(NamedTuple):
    """`since` is when it was opened, or last shrank or grew much."""

    since: float
    size_then: int
    size: int


class Activity:
    """Files under `ignored` are the scan's own."""

    def __init__(self, ignored: Path) -> None:
        self.pids: list[int] = []
        self._ignored = (os.path.join(os.path.realpath(ignored), ""), "/dev/", "/proc/", "/sys/")
        self._work: dict[int, tuple[bytes, ...]] = {}
        self._last_busy = time.monotonic()
        self._files: dict[str, _OpenFile] = {}

    def look(self) -> None:
        now, work, files = time.monotonic(), {}, {}
        for pid in tree.descendants(os.getpid()):
            with suppress(OSError):  # it has just ended
                work[pid] = _cpu_ticks(pid)
                for path, size in _open_for_writing(pid, self._ignored):
                    file = self._files.get(path)
                    if file and file.size <= size < file.size_then + _GROWTH_OF_A_SAVE:
                        files[path] = file._replace(size=size)
                    else:
                        files[path] = _OpenFile(now, size, size)
                work[pid] += (Path(f"/proc/{pid}/io").read_bytes(),)
        self.pids, self._files = list(work), files
        if work != self._work or self.is_saving:
            self._work, self._last_busy = work, now

    @property
    def is_saving(self) -> bool:
        return any(time.monotonic() - file.since < _SECONDS_OF_A_SAVE for file in self._files.values())

    @property
    def idle_seconds(self) -> float:
        """For how long none of them has computed, read or written."""
        return time.monotonic() - self._last_busy if self.pids else 0


def has_loaded_torch(pid: int) -> bool:
    with suppress(OSError):  # it has just ended
        return b"libtorch_python" in Path(f"/proc/{pid}/maps").read_bytes()
    return False


def _cpu_ticks(pid: int) -> tuple[bytes, ...]:
    return tuple(tree.stat_fields(pid)[11:13])


def _open_for_writing(pid: int, ignored: tuple[str, ...]) -> Iterator[tuple[str, int]]:
    """With their sizes. A file that is only appended to loses nothing when its writer stops."""
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(OSError):  # it has just been closed
            path = os.readlink(link)
            if not path.startswith("/") or path.startswith(ignored):
                continue
            flags = int(Path(f"/proc/{pid}/fdinfo/{link.name}").read_text().partition("flags:")[2].split()[0], 8)
            if flags & (os.O_WRONLY | os.O_RDWR) and not flags & os.O_APPEND:
                status = link.stat()
                if stat.S_ISREG(status.st_mode) and status.st_nlink:
                    yield path, status.st_size

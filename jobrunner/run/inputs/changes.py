"""Which files changed while a stage ran, and whether the stage did that itself."""

import os
from collections.abc import Iterable
from functools import cache

from . import paths
from .processes import TICK_NS, Processes, Ran
from .reported import Reported
from .spelled import Spelled


class Changes:
    """For one moment only."""

    def __init__(self, began: int, reported: Reported, processes: Processes, spelled: Spelled) -> None:
        self._began, self._reported, self._processes = began, reported, processes
        self._written = reported.written | processes.writing | spelled.written
        self._patterns = [pattern for pattern in spelled.written if "*" in pattern or "[" in pattern]
        self._is_own_folder = cache(self._made_folder)

    def has_changed(self, path: str, lag: int = 0) -> bool:
        """True also if it is gone."""
        status = status_of(path)
        return status is None or status.st_ctime_ns >= self._began - lag

    def ran_meanwhile(self, path: str) -> Ran:
        """When the file last changed."""
        status = status_of(path)
        if status is None:
            return Ran.ANYTHING
        return self._processes.ran_between(status.st_ctime_ns - TICK_NS, status.st_ctime_ns)

    def is_foreign(self, path: str) -> bool:
        """Known to have been changed by someone else."""
        return self.ran_meanwhile(path) == Ran.NOTHING

    def is_own(self, path: str) -> bool:
        """Known to have been written, moved or removed by the stage."""
        if path in self._reported.updated and path not in self._reported.written and path in self._reported.read:
            status = status_of(path)
            is_claimed = status is not None and status.st_ino == self._reported.read[path].inode
        else:
            is_claimed = (
                path in self._written
                or self._is_own_folder(os.path.dirname(path))
                or (os.path.dirname(path), os.path.splitext(path)[1]) in self._reported.written_in_bulk
                or any(paths.may_match(path, pattern) for pattern in self._patterns)
            )
        return is_claimed and not self.is_foreign(path)

    def outputs(self, written: Iterable[str]) -> set[str]:
        """What is known to be the stage's, among these paths and any others."""
        files = (path for path in self._written | self._reported.updated if not os.path.isdir(path))
        candidates = {*written, *self._reported.replaced, *files}
        return {path for path in candidates if self.has_changed(path, TICK_NS) and self.is_own(path)}

    def _made_folder(self, folder: str) -> bool:
        if folder in self._reported.replaced or f"{folder}/" in self._written:
            return True
        return os.path.dirname(folder) != folder and self._is_own_folder(os.path.dirname(folder))


def status_of(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except OSError:
        return None

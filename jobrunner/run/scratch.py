"""A run's private temporary folder. It may hold a user's tensors, so what a killed run leaves is removed by the next.

A run holds a lock on the file that marks its folder, and the kernel lets go of that however the run ends.
"""

import fcntl
import os
import shutil
import socket
import tempfile
from contextlib import suppress
from pathlib import Path

from ..base import machine
from ..base.errors import StorageError

_PREFIX = "jobrunner-"
_MARKER = "scratch.lock"
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


class Scratch:
    """The folder counts as in use while any process has `lock` open."""

    def __init__(self) -> None:
        try:
            self.folder = Path(tempfile.mkdtemp(prefix=_PREFIX))
            self.lock = os.open(self.folder / _MARKER, os.O_WRONLY | os.O_CREAT)
        except OSError as error:
            raise StorageError(f"cannot make a temporary folder ({error.strerror}); set TMPDIR") from None
        self._pointer = _pointers() / f"{socket.gethostname()}.{self.folder.name}.scratch"
        with suppress(OSError):  # a file system without locks, or a cache that cannot be written
            fcntl.flock(self.lock, fcntl.LOCK_EX)
            # Only under the lock: an empty marker keeps other runs off a folder that is still being made.
            os.write(self.lock, "\n".join(_names_of_this_machine()).encode())
            self._pointer.parent.mkdir(parents=True, exist_ok=True)
            self._pointer.write_bytes(bytes(self.folder))

    def close(self) -> None:
        remove(self.folder)
        os.close(self.lock)
        with suppress(OSError):
            self._pointer.unlink()


def remove(folder: Path) -> None:
    """The marker goes last, so that a removal that is cut off is finished by the next run."""
    for inner in folder.glob("*/"):
        shutil.rmtree(inner, ignore_errors=True)
    shutil.rmtree(folder, ignore_errors=True)


def remove_abandoned() -> None:
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        _remove_if_abandoned(folder)
    for pointer in _pointers().glob(f"{socket.gethostname()}.{_PREFIX}*.scratch"):
        with suppress(OSError):
            folder = Path(os.fsdecode(pointer.read_bytes()))
            _remove_if_abandoned(folder)
            if not folder.exists():
                pointer.unlink()


def _remove_if_abandoned(folder: Path) -> None:
    with suppress(OSError):  # no marker, or its run is alive
        if not folder.name.startswith(_PREFIX) or folder.is_symlink() or folder.stat().st_uid != os.getuid():
            return
        with (folder / _MARKER).open("r+", errors="replace") as marker:
            # A shared file system may not show the locks of other machines.
            if set(marker.read().split("\n")) & set(_names_of_this_machine()):
                fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
                remove(folder)


def _pointers() -> Path:
    """Files that name the folders, for a later run with another TMPDIR, as a scheduler gives each job."""
    return machine.cache_folder() / "running"


def _names_of_this_machine() -> list[str]:
    """The first outlasts a reboot, and the second is the same in all its containers."""
    return [socket.gethostname(), *([_BOOT_ID.read_text().strip()] if _BOOT_ID.exists() else [])]

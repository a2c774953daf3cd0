"""Linux's inotify: which files in some folders are opened, written or removed, by any process."""

import ctypes
import os
import struct
import sys

TOUCHED = 0x4
CLOSED_AFTER_WRITING = 0x8
CLOSED_AFTER_READING = 0x10
OPENED = 0x20
MOVED_AWAY = 0x40
MOVED_HERE = 0x80
CREATED = 0x100
DELETED = 0x200
OVERFLOWED = 0x4000
IS_FOLDER = 0x40000000
# Not each read() and write(): those would slow a stage down, and flood the queue.
_WANTED = TOUCHED | CLOSED_AFTER_WRITING | CLOSED_AFTER_READING | OPENED | MOVED_AWAY | MOVED_HERE | CREATED | DELETED
_HEADER = struct.Struct("iIII")
_READS_AT_A_TIME = 64


class Inotify:
    """Raises OSError where the system has no inotify, or none to spare."""

    def __init__(self) -> None:
        if sys.platform != "linux":
            raise OSError("inotify needs Linux")
        self._libc = ctypes.CDLL(None, use_errno=True)
        self._fd = _checked(self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))
        self._paths: dict[int, str] = {}

    def watch(self, path: str) -> None:
        """A file, or the entries of a folder but not those of its subfolders."""
        self._paths[_checked(self._libc.inotify_add_watch(self._fd, os.fsencode(path), _WANTED))] = path

    def events(self) -> tuple[list[tuple[str, int]], bool]:
        """The path and the flags of what has happened since the last call, and whether more may be waiting."""
        found: list[tuple[str, int]] = []
        for _ in range(_READS_AT_A_TIME):
            try:
                data = os.read(self._fd, 1 << 16)
            except BlockingIOError:
                return found, False
            offset = 0
            while offset < len(data):
                watch, flags, _, length = _HEADER.unpack_from(data, offset)
                offset += _HEADER.size + length
                name = os.fsdecode(data[offset - length : offset].rstrip(b"\0"))
                watched = self._paths.get(watch, "")
                found.append((os.path.join(watched, name) if name else watched, flags))
        return found, True

    def close(self) -> None:
        os.close(self._fd)


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result

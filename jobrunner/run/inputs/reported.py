"""What a stage's Python processes say that they used, as sdk/hook/_jobrunner_accesses.py logs it."""

import os
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from . import paths

_ENTRY = re.compile(r"([a-z-]+) (\d+) (\d+) (.+)", re.DOTALL)


class FirstRead(NamedTuple):
    ctime: int
    inode: int


class Reported:
    """Paths are real: they pass through no link."""

    def __init__(self, log: Path) -> None:
        self._log, self._unfinished = log, b""
        self._real_folder = lru_cache(maxsize=10_000)(os.path.realpath)
        self.size = 0
        self.processes: set[int] = set()
        self.variables: set[str] = set()
        #: Files that were read before the stage wrote them, if it did.
        self.read: dict[str, FirstRead] = {}
        self.read_back: set[str] = set()
        #: Files that were opened for reading and writing at once.
        self.updated: set[str] = set()
        #: Files that it wrote, and files or folders that it made, moved or removed.
        self.written: set[str] = set()
        #: Those of them with which anything inside came or went. A temporary file is opened by its folder's name.
        self.replaced: set[str] = set()
        #: Paths that it looked for, each with its ctime the first time, or 0 if it was not there.
        self.probed: dict[str, int] = {}
        self.patterns: set[str] = set()
        self.listed_folders: set[str] = set()
        #: Each is a folder on `sys.path`, joined to the name of a module.
        self.missing_modules: set[str] = set()
        #: Folders and suffixes of the files that came after the log was full.
        self.read_in_bulk: set[tuple[str, str]] = set()
        self.written_in_bulk: set[tuple[str, str]] = set()
        #: The real path of each one that was read through a link.
        self.links: dict[str, str] = {}

    def poll(self) -> None:
        with suppress(OSError), self._log.open("rb") as log:
            log.seek(self.size)
            data = log.read()
            self.size += len(data)
            *entries, self._unfinished = (self._unfinished + data).split(b"\0")
            for entry in entries:
                if parts := _ENTRY.fullmatch(os.fsdecode(entry)):
                    self._add(parts[1], FirstRead(int(parts[2]), int(parts[3])), parts[4])

    def _add(self, kind: str, status: FirstRead, text: str) -> None:
        match kind:
            case "process" if text.isdecimal():
                self.processes.add(int(text))
            case "variable":
                self.variables.add(text)
            case "glob":
                folder = paths.folder_of_pattern(text)
                self.patterns.add(os.path.normpath(f"{os.path.realpath(folder)}/{text.removeprefix(folder)}"))
            case "list":
                self.listed_folders.add(self._real(text))
            case "no-module":
                self.missing_modules.add(self._real(text))
            case "read-many" | "write-many":
                folder, _, suffix = text.rpartition("/*")
                kinds = self.read_in_bulk if kind == "read-many" else self.written_in_bulk
                kinds.add((self._real_folder(folder), suffix))
            case "replace" | "mkdir" if kind == "replace" or not status.ctime:
                self.written.add(self._real(text))
                self.replaced.add(self._real(text))
            case "write" | "update" if kind == "write" or not status.ctime:
                self.written.add(self._real(text))
            case "read" | "update" if status.ctime:
                self._add_read(text, status, may_write=kind == "update")
            case "read" | "probe":
                self.probed.setdefault(self._real(text), status.ctime)

    def _add_read(self, given: str, status: FirstRead, *, may_write: bool) -> None:
        path = self._real(given)
        if path in self.written:
            self.read_back.add(path)
        else:
            self.read.setdefault(path, status)
        if may_write:
            self.updated.add(path)
        if path != os.path.normpath(given) and "/../" not in given:
            self.links[os.path.normpath(given)] = path

    def _real(self, path: str) -> str:
        folder, name = os.path.split(path)
        if name in ("", ".", "..") or os.path.islink(path):
            return os.path.realpath(path)
        return os.path.join(self._real_folder(folder), name)

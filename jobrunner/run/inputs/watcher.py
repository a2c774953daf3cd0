"""Watching the folders in and around a job for the files that each stage opens."""

import os
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from ...base import inotify
from . import paths

JOB_FOLDERS = 10_000
_OTHER_FOLDERS = 300
_REMEMBERED_FILES = 50_000
_CHANGES = inotify.CLOSED_AFTER_WRITING | inotify.MOVED_HERE | inotify.MOVED_AWAY | inotify.DELETED | inotify.CREATED


@dataclass
class Activity:
    """What happened in the watched folders during one stage."""

    opened: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)
    read_before_written: set[str] = field(default_factory=set)
    read_after_written: set[str] = field(default_factory=set)
    listed_folders: set[str] = field(default_factory=set)
    #: Folders and suffixes of the files that were opened after `opened` was full.
    opened_in_bulk: set[tuple[str, str]] = field(default_factory=set)
    #: False if events were lost, or there are none on this system.
    is_complete: bool = True
    #: How often each file was opened, or closed after reading.
    _readers: Counter[str] = field(default_factory=Counter)

    def add(self, path: str, flags: int) -> None:
        if flags & inotify.IS_FOLDER:
            if flags & inotify.OPENED:
                self.listed_folders.add(path)
        elif len(self.opened) >= _REMEMBERED_FILES and path not in self.opened and not paths.is_handwritten(path):
            if flags & inotify.CLOSED_AFTER_READING:
                self.opened_in_bulk.add((os.path.dirname(path), os.path.splitext(path)[1]))
        elif flags & inotify.OPENED:
            self.opened.add(path)
            self._readers[path] += 1
        elif flags & inotify.CLOSED_AFTER_READING:
            self._readers[path] += 1
            if path in self.written:
                self.read_after_written.add(path)
        elif flags & _CHANGES and path not in self.written:
            self.written.add(path)
            writers = 1 if flags & inotify.CLOSED_AFTER_WRITING else 0
            if self._readers[path] > writers:
                self.read_before_written.add(path)


class Watcher:
    """Sees every program's accesses, whatever its language. Another program's are taken for the stage's."""

    def __init__(self, job_folder: str, ignored: Iterable[str], working_folders: Iterable[Path]) -> None:
        self.folders: set[str] = set()
        #: Each symbolic link in the watched folders, with its target.
        self.links: dict[str, str] = {}
        #: The code and settings that were there before any stage ran.
        self.original_files: set[str] = set()
        self.activity = Activity()
        self._ignored = set(ignored)
        self._new_folders: set[str] = set()
        self._has_begun = False
        try:
            self._inotify: inotify.Inotify | None = inotify.Inotify()
        except OSError:
            self._inotify = None
        self._is_reliable = self._inotify is not None
        self.watch(job_folder, JOB_FOLDERS)
        for working_folder in sorted(working_folders):
            self.watch(os.path.realpath(working_folder), JOB_FOLDERS)
        self.is_too_large = len(self.folders) >= JOB_FOLDERS
        self._is_reliable = self._is_reliable and self._reports_events(job_folder)
        for folder in _surrounding_folders(job_folder):
            self.watch(folder)

    def watch(self, root: str, most: int = _OTHER_FOLDERS) -> None:
        if root in self.folders or root in self._ignored:
            return
        links = []
        for folder, entries in islice(paths.walk(root, skip=self._is_settled), most):
            self.folders.add(folder)
            self._add_watch(folder)
            links += [entry.path for entry in entries if entry.is_symlink()]
            if not self._has_begun:
                self.original_files.update(entry.path for entry in entries if paths.is_handwritten(entry.name))
        if most == JOB_FOLDERS:
            for link in links[:_OTHER_FOLDERS]:
                self._follow(link)

    def begin(self) -> None:
        """Forget what happened before this stage."""
        self.poll()
        self._has_begun = True
        for folder in self._new_folders:
            if len(self.folders) < 2 * JOB_FOLDERS and not paths.is_generated(folder):
                self.folders.discard(folder)  # it may have replaced one of the same name
                self.watch(folder)
        self._new_folders.clear()
        self.poll()
        self.activity = Activity(is_complete=self._is_reliable)

    def poll(self) -> None:
        for path, flags in self._inotify.events() if self._inotify else ():
            if flags & inotify.OVERFLOWED:
                self.activity.is_complete = False
            elif flags & inotify.IS_FOLDER and flags & (inotify.CREATED | inotify.MOVED_HERE):
                self._new_folders.add(path)
            else:
                self.activity.add(path, flags)

    def close(self) -> None:
        if self._inotify:
            # The kernel takes some 10 ms over it, which the run's report can use.
            threading.Thread(target=self._inotify.close, daemon=True).start()
            self._inotify = None

    def _is_settled(self, folder: str) -> bool:
        return folder in self.folders or folder in self._ignored

    def _add_watch(self, path: str) -> None:
        try:
            if self._inotify:
                self._inotify.watch(path)
        except (FileNotFoundError, PermissionError):
            pass
        except OSError:  # the user's allowance of watches is spent, and a stage may need some
            self._is_reliable = False
            self.close()

    def _follow(self, link: str) -> None:
        target = self.links[link] = os.path.realpath(link)
        if os.path.isdir(target):
            if not paths.is_shared(target) and not paths.is_generated(target):
                self.watch(target)
        elif os.path.isfile(target) and os.path.dirname(target) not in self.folders:
            self._add_watch(target)

    def _reports_events(self, folder: str) -> bool:
        """Some sandboxes and mounts accept a watch, and then stay silent."""
        try:
            os.close(os.open(folder, os.O_RDONLY))
        except OSError:
            return False
        self.poll()
        return folder in self.activity.listed_folders


def _surrounding_folders(job_folder: str) -> Iterator[str]:
    """The parent of the job's folder, then the repository that holds it."""
    parent = folder = os.path.dirname(job_folder)
    if os.path.exists(os.path.join(job_folder, ".git")) or paths.is_shared(parent):
        return
    yield parent
    while not paths.is_shared(folder):
        if os.path.exists(os.path.join(folder, ".git")):
            yield folder
            return
        folder = os.path.dirname(folder)

"""Watching the folders in and around a job for the files that each stage opens."""

import os
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from ...base import inotify
from . import paths
from .processes import TICK_NS, Processes, Ran

JOB_FOLDERS = 10_000
_OTHER_FOLDERS = 300
_REMEMBERED_FILES = 50_000
_CHANGES = inotify.CLOSED_AFTER_WRITING | inotify.MOVED_HERE | inotify.MOVED_AWAY | inotify.DELETED | inotify.CREATED


@dataclass
class Activity:
    """What happened in the watched folders during one stage."""

    #: Each file that was opened while any of the stage's processes ran, with what sort of process that could be.
    opened: dict[str, Ran] = field(default_factory=dict)
    closed_after_reading: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)
    #: Those of the written files that were not there before.
    created: set[str] = field(default_factory=set)
    read_before_written: set[str] = field(default_factory=set)
    #: Files whose mode, times or links were changed.
    touched: set[str] = field(default_factory=set)
    listed_folders: set[str] = field(default_factory=set)
    #: Folders and suffixes of the files that were opened after `opened` was full.
    opened_in_bulk: set[tuple[str, str]] = field(default_factory=set)
    #: What the stage is known to have written, here or elsewhere. Its recorder fills this in.
    outputs: set[str] = field(default_factory=set)
    #: False if events were lost, or there are none on this system.
    is_complete: bool = True
    _opened_since_written: set[str] = field(default_factory=set)

    def add(self, path: str, flags: int, ran: Ran) -> None:
        is_known = path in self.opened or path in self.written
        if ran == Ran.NOTHING and flags & (inotify.OPENED | inotify.CLOSED_AFTER_READING):
            return
        if flags & inotify.IS_FOLDER:
            if flags & inotify.OPENED:
                self.listed_folders.add(path)
        elif len(self.opened) >= _REMEMBERED_FILES and not is_known and not paths.is_handwritten(path):
            if flags & inotify.CLOSED_AFTER_READING:
                self.opened_in_bulk.add((os.path.dirname(path), os.path.splitext(path)[1]))
        elif flags & inotify.OPENED:
            self.opened[path] = max(ran, self.opened.get(path, ran))
            if path in self.written:
                self._opened_since_written.add(path)
        elif flags & inotify.CLOSED_AFTER_READING:
            self.closed_after_reading.add(path)
            if path in self.written and path not in self._opened_since_written and path not in self.created:
                self.read_before_written.add(path)
        elif flags & inotify.TOUCHED:
            self.touched.add(path)
        elif flags & _CHANGES and path not in self.written:
            self.written.add(path)
            if path in self.closed_after_reading:
                self.read_before_written.add(path)
            elif flags & inotify.CREATED:
                self.created.add(path)


class Watcher:
    """Sees every program's accesses, whatever its language, but not whose they are."""

    def __init__(self, job_folder: str, ignored: Iterable[str], working_folders: Iterable[Path]) -> None:
        self.folders: set[str] = set()
        #: Each symbolic link in the watched folders, with its target.
        self.links: dict[str, str] = {}
        #: The code and settings that were there before any stage ran.
        self.original_files: set[str] = set()
        self.activity = Activity()
        self._ignored = set(ignored)
        self.new_folders: set[str] = set()
        #: Events, with the times between which they happened, until it is known what ran then.
        self._waiting: deque[tuple[int, int, list[tuple[str, int]]]] = deque()
        self._emptied = time.time_ns()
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

    def sees(self, path: str) -> bool:
        return self.activity.is_complete and os.path.dirname(path) in self.folders

    def begin(self) -> None:
        """Forget what happened before this stage."""
        self.settle()
        self._has_begun = True
        for folder in self.new_folders:
            if len(self.folders) < 2 * JOB_FOLDERS and not paths.is_generated(folder):
                self.folders.discard(folder)  # it may have replaced one of the same name
                self.watch(folder)
        self.new_folders.clear()
        self.settle()
        self.activity = Activity(is_complete=self._is_reliable)

    def poll(self, processes: Processes) -> None:
        self._read_events()
        while self._waiting and self._waiting[0][1] + TICK_NS < processes.sampled_until:
            self._take_oldest(processes)

    def settle(self, processes: Processes | None = None) -> None:
        """Takes in every event so far."""
        self._read_events()
        while self._waiting:
            self._take_oldest(processes)

    def _read_events(self) -> None:
        asked = time.time_ns()
        events, has_more = self._inotify.events() if self._inotify else ([], False)
        if events:
            self._waiting.append((self._emptied, time.time_ns(), events))
        if not has_more:
            self._emptied = asked

    def _take_oldest(self, processes: Processes | None) -> None:
        start, end, events = self._waiting.popleft()
        ran = processes.ran_between(start, end) if processes else Ran.ANYTHING
        for path, flags in events:
            if flags & inotify.OVERFLOWED:
                self.activity.is_complete = False
            elif flags & inotify.IS_FOLDER and flags & (inotify.CREATED | inotify.MOVED_HERE):
                self.new_folders.add(path)
            else:
                self.activity.add(path, flags, ran)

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
        self.settle()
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

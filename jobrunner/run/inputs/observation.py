"""What one attempt used, pieced together from its Python's reports, from inotify, from /proc and from its scripts."""

import copy
import glob
import os
import stat
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice

from . import absent, paths, signatures
from .changes import Changes, status_of
from .processes import TICK_NS, Processes, Ran
from .reported import Reported
from .scope import Scope
from .spelled import Spelled

_SEARCHED_SCRIPTS = 2_000
_LOGS = (".log", ".out")
# No native library reads these on behalf of Python.
_NEVER_READ_NATIVELY = (".py", ".pyi", ".sh", ".md", ".rst", ".ipynb", ".yaml", ".yml", ".toml", "Makefile")


class Observation:
    """As of now. Paths are real. `spelled` is what was known before the stage started."""

    def __init__(self, scope: Scope, began: int, reported: Reported, processes: Processes, spelled: Spelled) -> None:
        self._scope, self._began, self._reported, self._processes = scope, began, reported, processes
        self._activity, self._named_at_start = scope.watcher.activity, spelled.leaving
        self.spelled = copy.deepcopy(spelled)
        self._search_scripts({*reported.read, *self._opened(Ran.ANYTHING)})
        self.changes = Changes(began, reported, processes, self.spelled)
        #: Files that are as the stage read them.
        self.read: set[str] = set()
        #: Files that changed after it had read them, by its own doing.
        self.rewritten: set[str] = set()
        #: The same, by somebody else's or by nobody knows whose.
        self.edited: set[str] = set()
        self._sort_reported()
        self._sort_unreported()

    def add_possibly_read(self, files: Iterable[str]) -> None:
        for path in filter(self._scope.may_be_input, files):
            if path in self._scope.watcher.original_files or not self.changes.has_changed(path, TICK_NS):
                self.read.add(path)

    def _search_scripts(self, opened: set[str]) -> None:
        """And in turn those that they name, beyond the watched folders."""
        searched: set[str] = set()
        while waiting := sorted((opened | set(self._named_files())) - searched):
            searched.update(waiting)
            scripts = (path for path in waiting if paths.is_script(path) and self._scope.may_be_input(path))
            for script in islice(scripts, _SEARCHED_SCRIPTS):
                self.spelled.add_script(script)

    def _named_files(self) -> Iterator[str]:
        for path in self.spelled.leaving:
            if not self._scope.watcher.sees(path) and not paths.is_system(path) and os.path.isfile(path):
                yield path

    def _opened(self, least: Ran) -> Iterator[str]:
        return (path for path, ran in self._activity.opened.items() if ran >= least)

    def _sort_reported(self) -> None:
        for path, first in self._reported.read.items():
            status = status_of(path)
            if not self._scope.may_be_input(path) or (status and not stat.S_ISREG(status.st_mode)):
                continue
            has_changed_since = status is None or status.st_ctime_ns != first.ctime
            if status and status.st_ino == first.inode and paths.installed_root(path):
                has_changed_since &= status.st_mtime_ns >= self._began  # an installer may have made a hard link
            was_there_before = first.ctime < self._began
            if was_there_before and not has_changed_since:
                self.read.add(path)
            elif has_changed_since and (was_there_before or self._was_saved_by_hand(path)):
                self._sort_changed(path)
            else:
                self._sort_written_then_read(path)
        for path in filter(self._scope.may_be_input, self._reported.read_back - self._reported.read.keys()):
            self._sort_written_then_read(path)

    def _sort_unreported(self) -> None:
        activity, changes = self._activity, self.changes
        for path in filter(self._may_have_opened, self._opened(Ran.PYTHON)):
            # Some programs open a file for writing, and only read it.
            if not changes.has_changed(path, TICK_NS if path in activity.written else 0):
                self.read.add(self._scope.source_of(path))
            elif path in activity.read_before_written:
                self._sort_changed(path)
            elif path in activity.written:
                if path in activity.closed_after_reading:
                    self._sort_written_then_read(path)
            elif path in activity.touched:
                self.read.add(path)
            elif path in activity.closed_after_reading and os.path.exists(path):
                self._sort_changed(path)  # no event tells of an edit from another machine, or by one still writing
        # Beyond the watched folders, whatever the stage came near may have been read by native code.
        probed = (path for path, was_there in self._reported.probed.items() if was_there)
        nearby = {*probed, *self._processes.reading, *self._named_files()}
        for path in nearby - self._reported.read.keys():
            if not self._scope.watcher.sees(path) and self._scope.may_be_input(path):
                self._sort_nearby(path)
        for folder, suffix in self._reported.read_in_bulk | activity.opened_in_bulk:
            for path in paths.files_in(folder, deep=False):
                if path.endswith(suffix) and self._scope.may_be_input(path):
                    self._sort_nearby(path)

    def _may_have_opened(self, path: str) -> bool:
        """Rather than an editor, or anybody's `grep`."""
        if path in self._reported.read or not self._scope.may_be_input(self._scope.source_of(path)):
            return False
        if os.path.basename(path) in self.spelled.words:
            return True
        if path in self._activity.written and self.changes.is_own(path):
            return False  # somebody is following its output
        was_only_python = self._activity.opened[path] == Ran.PYTHON
        return not path.endswith(_LOGS) and not (was_only_python and path.endswith(_NEVER_READ_NATIVELY))

    def _was_saved_by_hand(self, path: str) -> bool:
        return path in self._scope.watcher.original_files or self.changes.is_foreign(path)

    def _sort_changed(self, path: str) -> None:
        if os.path.isfile(path) or not os.path.exists(path):  # not a pipe, say
            (self.rewritten if self.changes.is_own(path) else self.edited).add(path)

    def _sort_written_then_read(self, path: str) -> None:
        """The stage may have made it afresh, or the user may have saved it just before the stage got to it."""
        is_new = path in self._activity.created and not self._was_saved_by_hand(path)
        # What is made only where it is missing, such as a download, is read as it is by the next attempt.
        is_cached = self._reported.probed.get(path) == 0 or path in self.spelled.tested
        if is_cached or not (is_new or self.changes.is_own(path)):
            self.read.add(path)

    def _sort_nearby(self, path: str) -> None:
        """It is not known when the file was read, nor whether it was there at the start."""
        if not os.path.isfile(path) or path.endswith(".lock"):
            return
        if not self.changes.has_changed(path):
            self.read.add(path)
        elif self.changes.is_own(path) or path in self._activity.created or path.endswith(_LOGS):
            return
        elif self.changes.is_foreign(path) or self._was_there_before(path):
            self.edited.add(path)

    def _was_there_before(self, path: str) -> bool:
        ctimes = (self._reported.probed.get(path, 0), self._processes.reading.get(path, 0))
        return any(0 < ctime < self._began for ctime in ctimes) or path in self._named_at_start

    def present(self) -> set[str]:
        """Files that the stage looked for and found, and did not read."""
        unread = {*self.spelled.tested, *self._reported.probed} - self.read
        found = (path for path in unread if self._scope.may_be_probed(path) and os.path.isfile(path))
        return {path for path in found if not self.changes.has_changed(path, TICK_NS)}

    def absent(self) -> set[str]:
        """What it looked for in vain, and did not make then. Each is an entry of a folder that exists."""
        in_vain = {path for path, ctime in self._reported.probed.items() if not ctime}
        found = {path for path in in_vain - self.read if self.changes.is_foreign(path)}
        for path in {*in_vain, *self.spelled.tested, *map(paths.folder_of_pattern, self._reported.patterns)}:
            is_missing = not os.path.lexists(path) and path not in self._activity.written
            if is_missing and self._scope.may_be_probed(path) and not self.changes.is_own(path):
                found.add(absent.first_missing_part(path) or "")
        return {path for path in found if path and self._scope.may_be_probed(path)}

    def absent_modules(self) -> Iterator[str]:
        """Each name is joined to a folder that lacked it."""
        modules_in = cache(absent.modules_in)
        for path in self._reported.missing_modules:
            folder, name = os.path.split(path)
            may_arrive = os.path.isdir(folder) and self._scope.may_gain_modules(folder)
            if may_arrive and name not in modules_in(folder) and not self.changes.is_own(path):
                yield path

    def listings(self) -> dict[str, bool]:
        """Patterns that the stage asked for, each with whether a match has come too late for it."""
        folders = self._reported.listed_folders
        asked = self._reported.patterns | {f"{glob.escape(folder)}/*" for folder in folders}
        found = {}
        for pattern in asked | set(self._guessed_patterns()):
            folder = paths.folder_of_pattern(pattern)
            if not (os.path.isdir(folder) and self._scope.may_be_probed(folder)) or self.changes.is_own(f"{folder}/"):
                continue
            matches = signatures.matching("/", pattern)
            are_outputs = matches and all(self.changes.has_changed(path, TICK_NS) for path in matches)
            if are_outputs or (pattern.endswith("/*") and paths.is_shared_as_a_whole(folder)):
                continue
            unread = [path for path in matches if path not in self.read and path not in self.rewritten]
            are_new = all(self.changes.has_changed(path, TICK_NS) for path in unread)
            is_late = are_new and any(map(self._came_unbidden, unread))
            if pattern in asked or is_late or not unread:
                found[pattern] = is_late
        return found

    def _came_unbidden(self, path: str) -> bool:
        return self.changes.ran_meanwhile(path) != Ran.ANYTHING and not self.changes.is_own(path)

    def _guessed_patterns(self) -> Iterator[str]:
        """A program that listed a folder and read every file of one kind is taken to have asked for `*.kind`."""
        with_modules = {self._scope.job_folder, *(os.path.dirname(path) for path in self.read if path.endswith(".py"))}
        kinds: dict[tuple[str, str], int] = defaultdict(int)
        for path in self.read:
            kinds[os.path.dirname(path), os.path.splitext(path)[1]] += 1
        for (folder, suffix), count in kinds.items():
            # Python lists every folder from which it imports.
            may_be_chance = folder in with_modules and count == 1
            if folder in self._activity.listed_folders and suffix != ".py" and not may_be_chance:
                yield f"{glob.escape(folder)}/*{glob.escape(suffix)}"

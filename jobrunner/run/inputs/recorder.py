"""From what was observed during a stage to the inputs in its record."""

import glob
import os
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ...job.loader import Step
from ...records.inputs import Inputs
from . import paths, signatures
from .watcher import JOB_FOLDERS, Activity, Watcher

_FILES_SIGNED_SINGLY = 1_000
_WHOLLY_READ_IN_ALL = 256 << 20
_SEARCHED_SCRIPT_BYTES = 256 << 10
# A file's times come from a clock that may lag by a tick.
_CLOCK_LAG_NS = 20_000_000
_IMPORT = re.compile(r"(module|package) (\d+) (/[^\0]+)")
_LOGS = (".log", ".out")


@dataclass(frozen=True)
class Scope:
    """What all the stages of a run share. Paths are real: they pass through no link."""

    job_folder: str
    #: Files and folders that are never an input: results, caches, the job file and jobrunner itself.
    ignored: tuple[str, ...]
    watcher: Watcher
    job_env: Mapping[str, str] = field(default_factory=dict)

    def name(self, path: str) -> str:
        """Relative to the job's folder wherever the two could move together."""
        if os.path.commonpath([path, self.job_folder]) == "/":
            return path
        return os.path.relpath(path, self.job_folder)


class Recorder:
    """For one attempt. Made just before the stage starts."""

    def __init__(self, scope: Scope, step: Step, variables: Mapping[str, str], imports: Path) -> None:
        """The stage's Python processes list their modules in the file `imports`."""
        self._scope, self._step, self._variables, self._imports = scope, step, variables, imports
        self._bytecode_prefix = os.path.realpath(variables.get("PYTHONPYCACHEPREFIX") or "/nonexistent")
        spelled = [step.stage.run or "", *_texts(step.params), variables.get("PYTHONPATH", "")]
        spelled += [*scope.job_env.values(), *step.stage.env.values()]
        self._named = paths.named_in("\n".join(spelled), [scope.job_folder], variables)
        for path in self._named:
            folder = path if os.path.isdir(path) else os.path.dirname(path)
            if not (paths.is_shared(folder) or paths.is_generated(folder) or paths.is_within(folder, scope.ignored)):
                scope.watcher.watch(folder)
        scope.watcher.watch(self._bytecode_prefix + scope.job_folder)
        scope.watcher.begin()
        self._began = time.time_ns()

    @property
    def progress(self) -> tuple[int, int]:
        """Changes when there is something new to record."""
        size = 0
        with suppress(OSError):
            size = self._imports.stat().st_size
        return len(self._scope.watcher.activity.opened), size

    def declared_inputs(self) -> Inputs:
        """Those that are known before the stage starts."""
        inputs = Inputs(place=signatures.place(self._scope.job_folder))
        self._add_files(inputs, self._declared(inputs))
        return inputs

    def notes(self, inputs: Inputs) -> list[str]:
        edited = [name for name, signature in inputs.files.items() if signature == signatures.EDITED]
        notes = [f"{edited[0]} was changed after the stage had read it, so this record is stale"] if edited else []
        if self._scope.watcher.is_too_large:
            notes.append(f"only the nearest {JOB_FOLDERS:,} folders were watched for what it read")
        return notes

    def inputs(self) -> Inputs:
        """As they are now."""
        scope = self._scope
        scope.watcher.poll()
        inputs = Inputs(place=signatures.place(scope.job_folder))
        read = self._declared(inputs)
        edited: set[str] = set()
        if self._step.uses != "install":  # it answers for its own inputs, and reads other files when cached
            read |= self._observed(edited) | self._imported(inputs, edited)
            # The stage may have made these afresh, or the user may have saved them just before it got to them.
            saved_meanwhile = scope.watcher.activity.read_after_written & scope.watcher.original_files
            inputs.intermediate = sorted(map(scope.name, saved_meanwhile))
            read |= saved_meanwhile
            read |= self._spelled_out(read)
        read = {path for path in read if not paths.is_within(path, scope.ignored)}
        self._add_listings(inputs, read)
        self._add_files(inputs, read | self._through_links(read))
        for path in edited:
            if not paths.is_within(path, scope.ignored):
                inputs.files[scope.name(path)] = signatures.EDITED
        return inputs

    def _changed_since_start(self, path: str, lag: int = 0) -> bool:
        try:
            return os.stat(path).st_ctime_ns >= self._began - lag
        except OSError:
            return True

    def _declared(self, inputs: Inputs) -> set[str]:
        """What the stage's parameters point at."""
        mentions = self._step.mentions
        found = {os.path.realpath(path) for path in mentions.code}
        for given in mentions.files:
            if given.is_file():
                found.add(_without_linked_folders(given))
                continue
            name = self._scope.name(_without_linked_folders(given))
            pattern = f"{glob.escape(name)}/*" if given.is_dir() else name
            inputs.listings[pattern] = signatures.of_listing(self._scope.job_folder, pattern)
            matches = glob.glob(pattern, root_dir=self._scope.job_folder)
            found |= {os.path.normpath(os.path.join(self._scope.job_folder, match)) for match in matches}
        return found

    def _observed(self, edited: set[str]) -> set[str]:
        """What was opened and not written. Code or settings that changed after being read go to `edited`."""
        activity = self._scope.watcher.activity
        # Some programs open a file for writing, and only read it.
        written = {path for path in activity.written if self._changed_since_start(path, _CLOCK_LAG_NS)}
        # No event tells of an edit from another machine, or of a file that is still open.
        unannounced = {path for path in activity.opened - activity.written if self._changed_since_start(path)}
        rewritten = (written & activity.read_before_written) | set(filter(os.path.exists, unannounced))
        edited.update(path for path in rewritten if paths.is_handwritten(path))
        written |= unannounced
        opened = activity.opened - written
        if not activity.is_complete:
            for folder in {self._scope.job_folder, *map(os.path.realpath, self._step.mentions.working_folders)}:
                opened |= self._whole_folder(folder)
        sources = {self._source_of(path) for path in opened if not path.endswith(_LOGS)}
        return sources - written

    def _whole_folder(self, folder: str) -> set[str]:
        """Stands in for the events that were missed."""
        found = set()
        for _, entries in paths.walk(folder, skip=self._scope.ignored.__contains__):
            for entry in entries:
                is_original = entry.path in self._scope.watcher.original_files
                if entry.is_file() and (is_original or not self._changed_since_start(entry.path, _CLOCK_LAG_NS)):
                    found.add(entry.path)
        return found

    def _source_of(self, path: str) -> str:
        """Python does not open a module's source when it has the bytecode."""
        if not path.endswith(".pyc"):
            return path
        folder, name = os.path.split(path)
        if folder.endswith("/__pycache__") or paths.is_within(folder, [self._bytecode_prefix]):
            folder = folder.removesuffix("/__pycache__").removeprefix(self._bytecode_prefix)
            return os.path.join(folder, f"{name.partition('.')[0]}.py")
        return path

    def _imported(self, inputs: Inputs, edited: set[str]) -> set[str]:
        """Python modules, wherever they are. Of an installed package only one module is listed."""
        found = set()
        lines = []
        with suppress(OSError):
            lines = os.fsdecode(self._imports.read_bytes()).split("\n")[:-1]
        for entry in filter(None, map(_IMPORT.fullmatch, set(lines))):
            kind, ctime, given = entry.groups()
            path = os.path.realpath(given)
            was_written_by_stage = int(ctime) >= self._began
            if was_written_by_stage or paths.is_within(path, self._scope.ignored):
                continue
            if kind == "package":
                if signature := signatures.of_package(path):
                    inputs.files[path] = signature
            elif self._changed_since_start(path):
                edited.add(path)
            else:
                found.add(path)
        return found

    def _spelled_out(self, read: set[str]) -> set[str]:
        """Files beyond the watched folders that the command or one of its scripts names."""
        found: set[str] = set()
        named = set(self._named)
        scripts = [path for path in read if paths.is_handwritten(path) and os.path.isfile(path)]
        while named or scripts:
            if named:
                path = named.pop()
                if path not in found and self._is_unwatched_input(path):
                    found.add(path)
                    scripts += [path] if paths.is_handwritten(path) else []
                continue
            script = scripts.pop()
            with suppress(OSError), open(script, errors="replace") as file:
                starts = [self._scope.job_folder, os.path.dirname(script)]
                named = paths.named_in(file.read(_SEARCHED_SCRIPT_BYTES), starts, self._variables)
        return found

    def _is_unwatched_input(self, path: str) -> bool:
        if os.path.dirname(path) in self._scope.watcher.folders or paths.is_system(path) or path.endswith(_LOGS):
            return False
        return os.path.isfile(path) and not self._changed_since_start(path, _CLOCK_LAG_NS)

    def _through_links(self, read: set[str]) -> set[str]:
        """The other names of these files, so that pointing a link elsewhere counts as a change."""
        return {
            link + path.removeprefix(target)
            for link, target in self._scope.watcher.links.items()
            for path in read
            if path == target or path.startswith(f"{target}/")
        }

    def _add_listings(self, inputs: Inputs, read: set[str]) -> None:
        """Where a file that does not exist yet would have been read too."""
        scope, patterns = self._scope, set()
        test_folders = {os.path.dirname(path) for path in read if paths.is_test(path)}
        if self._step.uses == "pytest" and not self._step.install:
            test_folders.add(scope.job_folder)
        for folder in test_folders:
            is_inside = paths.is_within(folder, [scope.job_folder])
            patterns.add(signatures.TESTS if is_inside else f"{scope.name(folder)}/{signatures.TESTS}")
        patterns.update(self._globs(read, scope.watcher.activity))
        for pattern in sorted(patterns):
            inputs.listings[pattern] = signatures.of_listing(scope.job_folder, pattern)

    def _globs(self, read: set[str], activity: Activity) -> Iterator[str]:
        """A stage that listed a folder and read every file of one kind is taken to have asked for `*.kind`."""
        with_modules = {self._scope.job_folder, *(os.path.dirname(path) for path in read if path.endswith(".py"))}
        for (folder, suffix), files in _by_kind(read).items():
            # Python lists every folder from which it imports.
            may_be_chance = folder in with_modules and len(files) == 1
            if folder in activity.listed_folders and suffix != ".py" and not may_be_chance:
                pattern = self._pattern(folder, suffix)
                if len(glob.glob(pattern, root_dir=self._scope.job_folder)) == len(files):
                    yield pattern

    def _pattern(self, folder: str, suffix: str) -> str:
        return os.path.normpath(f"{glob.escape(self._scope.name(folder))}/*{glob.escape(suffix)}")

    def _add_files(self, inputs: Inputs, read: set[str]) -> None:
        scope = self._scope
        in_bulk = set(scope.watcher.activity.opened_in_bulk)
        if len(read) > _FILES_SIGNED_SINGLY:
            data = {path for path in read if not paths.is_handwritten(path)}
            for kind, files in _by_kind(data).items():
                if len(files) > 1:
                    in_bulk.add(kind)
                    read = read.difference(files)
        unspellable = {path for path in read if not path.isprintable()}  # such as a name that is not UTF-8
        in_bulk.update(_by_kind(unspellable))
        read = read - unspellable
        for folder, suffix in sorted(in_bulk):
            pattern = self._pattern(folder, suffix)
            inputs.listings[pattern] = signatures.of_listing(scope.job_folder, pattern, with_stamps=True)
        allowance = _WHOLLY_READ_IN_ALL
        for path in sorted(read, key=lambda path: (not paths.is_handwritten(path), path)):
            if signature := signatures.of_file(path, sampled=allowance < 0):
                inputs.files[scope.name(path)] = signature
                with suppress(OSError):
                    size = os.path.getsize(path)
                    allowance -= size if size <= signatures.WHOLLY_READ_BYTES else 0


def _by_kind(files: Iterable[str]) -> dict[tuple[str, str], list[str]]:
    """By folder and suffix."""
    kinds = defaultdict(list)
    for path in files:
        kinds[os.path.dirname(path), os.path.splitext(path)[1]].append(path)
    return kinds


def _without_linked_folders(path: Path) -> str:
    return os.path.normpath(os.path.join(os.path.realpath(path.parent), path.name))


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)

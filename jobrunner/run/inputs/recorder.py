"""From what was observed during a stage to the inputs in its record."""

import glob
import os
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ...base.redact import Redactor
from ...job.loader import Step
from ...job.spec import WITH_A_COMMAND
from ...records.inputs import Inputs
from . import absent, groups, paths, signatures, variables
from .changes import status_of
from .observation import Observation
from .processes import Processes
from .reported import Reported
from .scope import Scope
from .spelled import Spelled
from .watcher import JOB_FOLDERS

_NAMED_FILES = 1_000
_ABSENT_FILES = 300
# Of data outside the job's folder, and of listed folders, whose names may be private.
_NAMED_OTHERS = 100
_WHOLLY_READ_IN_ALL = 256 << 20


@dataclass(frozen=True)
class Used:
    """The files of an attempt, by their paths, which the record's inputs only sum up."""

    read: set[str] = field(default_factory=set)
    #: Those of them that the stage's parameters point at, but for code.
    named: set[str] = field(default_factory=set)
    #: Those that somebody else may have opened, or that this run may have made.
    doubtful: set[str] = field(default_factory=set)
    made: set[str] = field(default_factory=set)


class Recorder:
    """For one attempt. Made just before the stage starts."""

    def __init__(
        self,
        scope: Scope,
        step: Step,
        environment: Mapping[str, str],
        log: Path,
        redactor: Redactor,
        rewritten_before: Callable[[], Collection[str]],
    ) -> None:
        """The stage's Python reports to `log`. `rewritten_before` gives `Inputs.rewritten` of its last attempt."""
        self._scope, self._step, self._redactor, self._rewritten_before = scope, step, redactor, rewritten_before
        self._spelled = Spelled(scope.job_folder, environment)
        command = step.params.get("run") if step.uses in WITH_A_COMMAND else step.stage.run
        for folder in step.mentions.working_folders or [scope.job_folder]:
            self._spelled.add_command(command or "", os.path.realpath(folder))
        texts = [*_texts(step.params), environment.get("PYTHONPATH", ""), *scope.job_env.values()]
        self._spelled.add_text("\n".join([*texts, *step.stage.env.values()]), scope.job_folder)
        for path in self._spelled.leaving:
            folder = path if os.path.isdir(path) else os.path.dirname(path)
            if not (paths.is_shared(folder) or paths.is_generated(folder) or paths.is_within(folder, scope.ignored)):
                scope.watcher.watch(folder)
        for folder in scope.bytecode_folders:
            scope.watcher.watch(folder + scope.job_folder)
        scope.watcher.begin()
        self._reported = Reported(log)
        self._processes = Processes(self._reported.processes)
        self._began = time.time_ns()
        #: Known once `inputs` has been called.
        self.used = Used()

    @property
    def progress(self) -> tuple[int, int]:
        """Changes when there is something new to record."""
        return len(self._scope.watcher.activity.opened), self._reported.size

    def poll(self) -> None:
        self._reported.poll()
        self._processes.sample()
        self._scope.watcher.poll(self._processes)

    def declared_inputs(self) -> Inputs:
        """Those that are known before the stage starts."""
        inputs = Inputs(place=signatures.place(self._scope.job_folder))
        self._add_files(inputs, self._declared(inputs), ())
        self._add_variables(inputs, self._spelled.variables)
        return self._redacted(inputs)

    def notes(self, inputs: Inputs) -> list[str]:
        signed = inputs.files | inputs.listings | inputs.groups
        edited = [name for name, signature in signed.items() if signatures.EDITED in signature]
        notes = [f"{edited[0]} was changed after the stage had read it, so this record is stale"] if edited else []
        if self._scope.watcher.is_too_large:
            notes.append(f"only the nearest {JOB_FOLDERS:,} folders were watched for what it read")
        return notes

    def inputs(self, *, has_ended: bool = True) -> Inputs:
        """As they are now."""
        scope, activity = self._scope, self._scope.watcher.activity
        self.poll()
        if has_ended:
            scope.watcher.settle(self._processes)
        if self._step.uses == "install":  # it answers for its own inputs, and reads other files when cached
            self.used = Used(named=self._declared(Inputs(place="")))
            return self.declared_inputs()
        inputs = Inputs(place=signatures.place(scope.job_folder))
        seen = Observation(scope, self._began, self._reported, self._processes, self._spelled)
        if not activity.is_complete:
            for folder in {scope.job_folder, *map(os.path.realpath, self._step.mentions.working_folders)}:
                self._add_whole_folder(seen, folder)
        activity.outputs = seen.changes.outputs(activity.written | scope.watcher.new_folders)
        edited = self._without_habits(seen)
        declared = self._declared(inputs)
        read = seen.read | seen.rewritten | (seen.edited - edited) | declared
        read |= self._through_links(read)
        made = self._made_in_this_run(read)
        self._add_files(inputs, read, made)
        self.used = self._used(seen, read, declared, made)
        self._add_listings(inputs, seen)
        for name in groups.gather(edited, _NAMED_OTHERS):
            (inputs.files if name in edited else inputs.groups)[scope.name(name)] = signatures.EDITED
        inputs.rewritten = sorted(map(scope.name, groups.gather(seen.rewritten | seen.edited, _NAMED_OTHERS)))
        self._add_absent(inputs, seen)
        self._add_variables(inputs, self._variables_used(seen.spelled))
        return self._redacted(inputs)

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
        return {path for path in found if not paths.is_within(path, self._scope.ignored)}

    def _used(self, seen: Observation, read: set[str], declared: set[str], made: set[str]) -> Used:
        watcher = self._scope.watcher
        # Python looks at a file of data before native code opens it.
        looked_at = (path for path in self._reported.probed if not paths.is_handwritten(path))
        seen_by_us = {*self._reported.read, *looked_at, *self._processes.reading}
        certain = (read & seen_by_us) | seen.spelled.naming(read - seen_by_us) | declared
        certain |= self._through_links(certain)
        # Without events, every file in the folder counts as read.
        read = read if watcher.activity.is_complete else certain
        outputs = watcher.activity.outputs | watcher.activity.created | watcher.new_folders
        named = declared - set(map(os.path.realpath, self._step.mentions.code))
        return Used(read, named, (read - certain) | made, set(filter(self._scope.may_be_input, outputs)))

    def _add_whole_folder(self, seen: Observation, folder: str) -> None:
        """Stands in for the events that were missed."""
        for _, entries in paths.walk(folder, skip=self._scope.ignored.__contains__):
            seen.add_possibly_read(entry.path for entry in entries if entry.is_file())

    def _without_habits(self, seen: Observation) -> set[str]:
        """Data that changes under two attempts in a row, each time while the stage is at work, is its own state."""
        unclear = {path for path in seen.edited if not (paths.is_handwritten(path) or seen.changes.is_foreign(path))}
        before = [signatures.absolute(self._scope.job_folder, name) for name in unclear and self._rewritten_before()]
        return seen.edited - {path for path in unclear if any(groups.covers(group, path) for group in before)}

    def _made_in_this_run(self, read: set[str]) -> set[str]:
        """Code or settings that were there before the run are more likely the user's edit."""
        others = read - self._scope.watcher.original_files
        return {path for path in others if (status := status_of(path)) and status.st_ctime_ns >= self._scope.began}

    def _through_links(self, read: set[str]) -> set[str]:
        """The other names of these files, so that pointing a link elsewhere counts as a change."""
        named = {link for link, path in self._reported.links.items() if path in read and not paths.installed_root(path)}
        return named | {
            link + path.removeprefix(target)
            for link, target in self._scope.watcher.links.items()
            for path in read
            if path == target or path.startswith(f"{target}/")
        }

    def _add_listings(self, inputs: Inputs, seen: Observation) -> None:
        """Where a file that does not exist yet would have been read too."""
        scope = self._scope
        patterns = dict.fromkeys(map(glob.escape, seen.present()), False) | seen.listings()
        # The folders of a data set's classes or speakers are listed by the thousand.
        for key, members in groups.gather(patterns, _NAMED_OTHERS).items():
            name = scope.name(key)
            is_late = any(patterns[pattern] for pattern in members)
            inputs.listings[name] = signatures.EDITED if is_late else signatures.of_listing(scope.job_folder, name)
        folders = {os.path.dirname(path) for path in seen.read if paths.is_test(path) and scope.may_be_probed(path)}
        if self._step.uses == "pytest" and not self._step.install:
            folders.add(scope.job_folder)
        for folder in sorted(folders):
            is_inside = paths.is_within(folder, [scope.job_folder])
            name = signatures.TESTS if is_inside else f"{scope.name(folder)}/{signatures.TESTS}"
            inputs.listings[name] = signatures.of_listing(scope.job_folder, name)

    def _add_absent(self, inputs: Inputs, seen: Observation) -> None:
        lacking = seen.absent()
        gathered = groups.gather(lacking, _ABSENT_FILES).keys()
        for group in sorted(gathered - lacking):
            inputs.groups.setdefault(self._scope.name(group), groups.Signer().sign(group, ()))
        for folder, signature in absent.signed(gathered & lacking, seen.absent_modules()).items():
            inputs.absent[self._scope.name(folder)] = signature

    def _add_files(self, inputs: Inputs, read: set[str], made: Collection[str]) -> None:
        scope, signer = self._scope, groups.Signer()
        singles, grouped = self._gathered(read)
        for group, members in sorted(grouped.items()):
            inputs.groups[scope.name(group)] = signer.sign(group, read)
            if any(path in made for path in members):
                inputs.intermediate.append(scope.name(group))
        allowance = _WHOLLY_READ_IN_ALL
        for path in sorted(singles, key=lambda path: (not paths.is_handwritten(path), path)):
            if signature := signatures.of_file(path, sampled=allowance < 0):
                inputs.files[scope.name(path)] = signature
                inputs.intermediate += [scope.name(path)] if path in made else []
                with suppress(OSError):
                    size = os.path.getsize(path)
                    allowance -= size if size <= signatures.WHOLLY_READ_BYTES else 0

    def _gathered(self, read: set[str]) -> tuple[list[str], dict[str, list[str]]]:
        """The files to sign one by one, and the others by group."""
        singles, grouped = [], defaultdict(list)
        by_kind: dict[tuple[bool, bool], set[str]] = defaultdict(set)
        for path in read:
            is_inside = paths.is_within(path, [self._scope.job_folder])
            if root := paths.foreign_root(path, self._scope.job_folder):
                grouped[path if path == root else groups.key(root, path, deep=True)].append(path)
            elif not path.isprintable():  # such as a name that is not UTF-8
                folder = next(str(folder) for folder in Path(path).parents if str(folder).isprintable())
                grouped[groups.key(folder, path, deep=True)].append(path)
            elif is_inside and paths.is_code(path):
                singles.append(path)
            else:
                by_kind[is_inside, paths.is_handwritten(path) if is_inside else paths.is_code(path)].add(path)
        for kind, files in by_kind.items():
            for name, members in groups.gather(files, _NAMED_FILES if any(kind) else _NAMED_OTHERS).items():
                (singles if name in files else grouped[name]).extend(members)
        return singles, grouped

    def _variables_used(self, spelled: Spelled) -> set[str]:
        names = spelled.variables | self._reported.variables
        if self._reported.processes:
            names.update(variables.OF_PYTHON)
        if any(path.endswith(("/torch/__init__.py", "/triton/__init__.py")) for path in self._reported.read):
            names |= variables.of_torch()
        return names

    def _add_variables(self, inputs: Inputs, names: Iterable[str]) -> None:
        """Those that the job sets are part of the stage's definition."""
        inherited = set(names) - self._scope.job_env.keys() - self._step.stage.env.keys()
        inputs.variables = variables.signed(inherited, self._redactor)

    def _redacted(self, inputs: Inputs) -> Inputs:
        return Inputs(**self._redactor.value(inputs.model_dump(exclude={"place"})), place=inputs.place)


def _without_linked_folders(path: Path) -> str:
    return os.path.normpath(os.path.join(os.path.realpath(path.parent), path.name))


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)

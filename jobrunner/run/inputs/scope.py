"""What all the stages of a run share in recording their inputs."""

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from ...base import machine
from . import paths
from .watcher import Watcher

# Renewing one of these is no reason to run anything again.
_CREDENTIALS = ("/token", "/stored_tokens", "/.netrc", "/credentials")


def _bytecode_folders() -> tuple[str, ...]:
    chosen = (os.environ.get("PYTHONPYCACHEPREFIX"), machine.cache_folder() / "bytecode")
    return tuple(os.path.realpath(folder) for folder in chosen if folder)


@dataclass(frozen=True)
class Scope:
    """Paths are real: they pass through no link."""

    job_folder: str
    #: Files and folders that are never an input: results, caches, the job file and jobrunner itself.
    ignored: tuple[str, ...]
    watcher: Watcher
    job_env: Mapping[str, str] = field(default_factory=dict)
    began: int = field(default_factory=time.time_ns)
    bytecode_folders: tuple[str, ...] = field(default_factory=_bytecode_folders)

    def name(self, path: str) -> str:
        """Relative to the job's folder wherever the two could move together."""
        if os.path.commonpath([path, self.job_folder]) == "/" or paths.foreign_root(path, self.job_folder):
            return path
        return os.path.relpath(path, self.job_folder)

    def may_be_input(self, path: str) -> bool:
        if paths.is_within(path, (*self.ignored, *self.bytecode_folders)) or paths.is_volatile(path):
            return False
        return not path.endswith(_CREDENTIALS) or paths.is_within(path, [self.job_folder])

    def may_be_probed(self, path: str) -> bool:
        """Libraries look for much among their own files, whose groups stand for that."""
        return self.may_be_input(path) and not paths.foreign_root(path, self.job_folder) and path.isprintable()

    def may_gain_modules(self, folder: str) -> bool:
        return self.may_be_probed(folder) or (folder.endswith(paths.PACKAGE_FOLDERS) and self.may_be_input(folder))

    def source_of(self, path: str) -> str:
        """Python does not open a module's source when it has the bytecode."""
        if not path.endswith(".pyc"):
            return path
        folder, name = os.path.split(path)
        prefix = next((each for each in self.bytecode_folders if paths.is_within(folder, [each])), "")
        if not prefix and not folder.endswith("/__pycache__"):
            return path
        return os.path.join(folder.removesuffix("/__pycache__").removeprefix(prefix), f"{name.partition('.')[0]}.py")

"""Waiting for a process to import torch and the scanned packages, and patching each as it arrives."""

import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ...internals.imports import ImportWatcher, after_import, is_within
from ...shared import injecting
from .brake import Brake
from .gate import Gate
from .journal import Journal

if TYPE_CHECKING:
    from .patches import Patches


def variables(folder: Path, packages: Sequence[str], gate: Path | None = None) -> dict[str, str]:
    """With these, every Python process records into `folder`, and can be stopped through `gate`."""
    request = {"folder": str(folder), "packages": list(packages), "gate": gate and str(gate)}
    return injecting.variables(__name__, request)


def start(request: dict[str, Any]) -> None:
    if Path(request["folder"]).is_dir():
        journal = Journal(Path(request["folder"]))
        brake = Brake(Gate(Path(request["gate"])), journal) if request["gate"] else None
        watch(journal, request["packages"], brake)


def watch(journal: Journal, packages: list[str], brake: Brake | None = None) -> None:
    """Record for the rest of this process's life. The packages must not have been imported yet."""
    watcher = _Watcher(journal, packages, brake)
    sys.meta_path.insert(0, watcher)
    after_import("torch", watcher.patch_torch)


class _Watcher(ImportWatcher):
    def __init__(self, journal: Journal, packages: list[str], brake: Brake | None) -> None:
        super().__init__(lambda name: is_within(name, packages), self._divert_functions)
        self.journal, self.packages, self._brake = journal, packages, brake
        self.patches: Patches | None = None
        self._waiting_for_torch: list[ModuleType] = []
        journal.write("fact", name="started")

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = super().find_spec(name, path, target)
        if spec and name in self.packages:
            self._note_import(spec)
        return spec

    def _note_import(self, spec: ModuleSpec) -> None:
        folders = list(spec.submodule_search_locations or [])
        origin = os.path.abspath(folders[0] if folders else spec.origin or "")
        path = [os.path.abspath(folder) for folder in sys.path if folder != injecting.HOOK]
        self.journal.write("import", name=spec.name, origin=origin, path=path)

    def patch_torch(self, _: ModuleType) -> None:
        from .patches import Patches

        self.patches = Patches(self.journal, self.packages, self._brake)
        for waiting in self._waiting_for_torch:
            self.patches.divert_functions(waiting)

    def _divert_functions(self, module: ModuleType) -> None:
        if self.patches:
            self.patches.divert_functions(module)
        else:
            self._waiting_for_torch.append(module)

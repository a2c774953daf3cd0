"""Waiting for a process to import torch, Triton and the scanned packages, and patching each as it arrives."""

import json
import os
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from .brake import Brake
from .gate import Gate
from .journal import Journal

if TYPE_CHECKING:
    from .patches import Patches

_VARIABLE = "JOBRUNNER_RECORDING"
_HOOK = str(Path(__file__).parent / "hook")
_PATCHED = ("torch", "triton.runtime.jit", "triton.runtime.interpreter", "torch._dynamo.symbolic_convert")


def is_within(module: str, packages: Sequence[str]) -> bool:
    return any(module == package or module.startswith(f"{package}.") for package in packages)


def variables(folder: Path, packages: Sequence[str], gate: Path | None = None) -> dict[str, str]:
    """With these, every Python process records into `folder`, and can be stopped through `gate`."""
    # Behind the runner's hook, which loads this one, and before any sitecustomize of the user's, which this one loads.
    first, *rest = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    return {
        _VARIABLE: json.dumps({"folder": str(folder), "packages": list(packages), "gate": gate and str(gate)}),
        "PYTHONPATH": os.pathsep.join(filter(None, [first, _HOOK, *rest])),
    }


def watch_if_asked() -> None:
    request = json.loads(os.environ.get(_VARIABLE, "null"))
    if request and Path(request["folder"]).is_dir():
        journal = Journal(Path(request["folder"]))
        brake = Brake(Gate(Path(request["gate"])), journal) if request["gate"] else None
        watch(journal, request["packages"], brake)


def watch(journal: Journal, packages: list[str], brake: Brake | None = None) -> None:
    """Record for the rest of this process's life. The packages must not have been imported yet."""
    watcher = _Watcher(journal, packages, brake)
    sys.meta_path.insert(0, watcher)
    for name in _PATCHED:
        if name in sys.modules:
            watcher.loaded(sys.modules[name])


class _Watcher:
    """An import finder that finds nothing itself, and is told when a module of interest has run."""

    def __init__(self, journal: Journal, packages: list[str], brake: Brake | None) -> None:
        self.journal, self.packages, self._brake = journal, packages, brake
        self.patches: Patches | None = None
        self._waiting_for_torch: list[ModuleType] = []
        journal.write("fact", name="started")

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in _PATCHED and not is_within(name, self.packages):
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec:
                if name in self.packages:
                    self._note_import(spec)
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _Loader(spec.loader, self)  # type: ignore[assignment]
                return spec
        return None

    def _note_import(self, spec: ModuleSpec) -> None:
        folders = list(spec.submodule_search_locations or [])
        origin = os.path.abspath(folders[0] if folders else spec.origin or "")
        path = [os.path.abspath(folder) for folder in sys.path if folder != _HOOK]
        self.journal.write("import", name=spec.name, origin=origin, path=path)

    def loaded(self, module: ModuleType) -> None:
        if module.__name__ == "torch":
            from .patches import Patches

            self.patches = Patches(self.journal, self.packages, self._brake)
            for waiting in self._waiting_for_torch:
                self.patches.apply_to(waiting)
        elif self.patches:
            self.patches.apply_to(module)
        else:
            self._waiting_for_torch.append(module)


class _Loader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, loader: Any, watcher: _Watcher) -> None:
        self._loader, self._watcher = loader, watcher

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def create_module(self, spec: ModuleSpec) -> Any:
        claiming: AbstractContextManager[None] = nullcontext()
        if self._watcher.patches and isinstance(self._loader, ExtensionFileLoader):
            claiming = self._watcher.patches.operators.claiming(spec.name)
        with claiming:
            return self._loader.create_module(spec)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._loader
        if module.__spec__:
            module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._watcher.loaded(module)

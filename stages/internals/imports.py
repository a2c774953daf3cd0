"""Importing large libraries quickly, and acting on a module as soon as it is there. This imports no torch."""

import gc
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

#: The slow import behind torch.compile and every optimizer's constructor.
DYNAMO = "torch._dynamo"


def is_within(module: str, packages: Sequence[str]) -> bool:
    return any(module == package or module.startswith(f"{package}.") for package in packages)


@contextmanager
def without_collections() -> Iterator[None]:
    """During a large import the garbage collector finds next to nothing, and takes a fifth of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def after_import(name: str, act: Callable[[ModuleType], None]) -> None:
    """At once, if it is imported already."""
    if name in sys.modules:
        act(sys.modules[name])
    else:
        sys.meta_path.insert(0, ImportWatcher(name.__eq__, act))


class ImportWatcher:
    """A finder for `sys.meta_path` that finds nothing itself, and calls `loaded` when a wanted module has run."""

    def __init__(self, is_wanted: Callable[[str], bool], loaded: Callable[[ModuleType], None]) -> None:
        self.is_wanted, self.loaded = is_wanted, loaded

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if not self.is_wanted(name):
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec:
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _Loader(spec.loader, self)  # type: ignore[assignment]
                return spec
        return None


class _Loader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, loader: Any, watcher: ImportWatcher) -> None:
        self._loader, self._watcher = loader, watcher

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._loader
        if module.__spec__:
            module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._watcher.loaded(module)

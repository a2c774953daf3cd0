"""Loading the user's code. Only ever called in a stage's process."""

import importlib
import importlib.util
import sys
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from ..api import Failed
from ..base.errors import suggest

_loaded: dict[Path, ModuleType] = {}


def load_file(path: Path) -> ModuleType:
    path = path.resolve()
    if path in _loaded:
        return _loaded[path]
    if str(path.parent) not in sys.path:
        # Last, so that a checkout beside the job file cannot shadow the installed upstream.
        sys.path.append(str(path.parent))
    name = path.stem
    found = importlib.util.find_spec(name) if name.isidentifier() and name != "__main__" else None
    if found and found.origin == str(path):
        module = importlib.import_module(name)
    else:
        spec = importlib.util.spec_from_file_location(f"_job_file_{len(_loaded)}_{name.replace('.', '_')}", path)
        assert spec and spec.loader
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    _loaded[path] = module
    return module


def load_module(where: str) -> ModuleType:
    return load_file(Path(where)) if where.endswith(".py") else importlib.import_module(where)


def load(ref: str) -> Any:
    """The object that file.py:name or module:name stands for."""
    where, _, name = ref.rpartition(":")
    module = load_module(where)
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        public = [key for key in vars(module) if not key.startswith("_")]
        raise Failed(f"{where} has no '{name}'; {suggest(name, public)}") from None

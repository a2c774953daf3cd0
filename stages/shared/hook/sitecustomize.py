"""On a command's PYTHONPATH: starts a recorder in each of its Python processes. See `injecting.py`."""

import importlib
import json
import os
import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec, spec_from_file_location

_OLDEST_PYTHON = (3, 11)


def _borrow(name: str, folder: str) -> None:
    """Its folder on `sys.path` would bring along every package that is installed beside it."""
    spec = spec_from_file_location(name, os.path.join(folder, "__init__.py"), submodule_search_locations=[folder])
    assert spec and spec.loader
    sys.modules[name] = module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])


# The command may also start other Pythons, such as a system tool.
_asked = json.loads(os.environ.get("JOBRUNNER_RECORDING", "null"))
if _asked and sys.version_info >= _OLDEST_PYTHON and (_asked["folders"] or find_spec("jobrunner")):
    for _name, _folder in _asked["folders"].items():
        _borrow(_name, _folder)
    importlib.import_module(_asked["module"]).start(_asked["request"])

# Only later entries: an earlier one has loaded this file in the same way.
_folders = [os.path.abspath(entry) for entry in sys.path]
_later = sys.path[_folders.index(os.path.dirname(os.path.abspath(__file__))) + 1 :]
_shadowed = PathFinder.find_spec("sitecustomize", _later)
if _shadowed and _shadowed.loader:
    _shadowed.loader.exec_module(module_from_spec(_shadowed))

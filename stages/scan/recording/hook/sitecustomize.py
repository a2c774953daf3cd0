"""On a workload's PYTHONPATH: starts the recorder in each of its Python processes."""

import os
import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec

if find_spec("jobrunner"):  # the command may also start other Pythons, such as a system tool
    from jobrunner.stages.scan.recording import imports

    imports.watch_if_asked()

# Only later entries: an earlier one has loaded this file in the same way.
_folders = [os.path.abspath(entry) for entry in sys.path]
_later = sys.path[_folders.index(os.path.dirname(os.path.abspath(__file__))) + 1 :]
_shadowed = PathFinder.find_spec("sitecustomize", _later)
if _shadowed and _shadowed.loader:
    _shadowed.loader.exec_module(module_from_spec(_shadowed))

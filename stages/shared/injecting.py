"""Starting a recorder in every Python process of a user's command, through `hook/sitecustomize.py`."""

import importlib
import json
import os
from pathlib import Path
from typing import Any

HOOK = str(Path(__file__).parent / "hook")


def variables(module: str, request: Any, *, in_any_python: bool = False) -> dict[str, str]:
    """With these, each process calls the module's `start(request)`.

    By default only a Python that has jobrunner does. `in_any_python` lends this jobrunner to the others.
    """
    lent = ("jobrunner", "jobrunner.stages") if in_any_python else ()
    folders = {name: importlib.import_module(name).__path__[0] for name in lent}
    # Behind the runner's hook, which loads this one, and before any sitecustomize of the user's, which this one loads.
    first, *rest = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    return {
        "JOBRUNNER_RECORDING": json.dumps({"module": module, "request": request, "folders": folders}),
        "PYTHONPATH": os.pathsep.join(filter(None, [first, HOOK, *rest])),
    }

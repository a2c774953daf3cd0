"""On every stage's PYTHONPATH: each Python process gives its stacks when asked, and reports what it uses.

It runs in whichever Python 3 the stage starts, and must never be the reason why a program fails.
"""

import faulthandler
import os
import signal
import sys
from importlib.machinery import PathFinder


def _run_shadowed_sitecustomize() -> None:
    """The one that Python would have loaded without this file, which then takes this one's place."""
    here = os.path.dirname(__file__)
    spec = PathFinder.find_spec("sitecustomize", [entry for entry in sys.path if entry != here])
    if spec and spec.loader:
        from importlib.util import module_from_spec

        sys.modules["_jobrunner_hook"] = sys.modules[__name__]
        module = sys.modules[__name__] = module_from_spec(spec)
        spec.loader.exec_module(module)


if os.access(os.environ.get("JOBRUNNER_STACKS", ""), os.W_OK):
    # SIGURG, because processes that never loaded this file ignore it.
    faulthandler.register(signal.SIGURG, os.open(os.environ["JOBRUNNER_STACKS"], os.O_WRONLY | os.O_APPEND))
if os.environ.get("JOBRUNNER_ACCESSES") and hasattr(sys, "addaudithook"):
    import _jobrunner_accesses  # type: ignore[import-not-found]

    _jobrunner_accesses.start()
_run_shadowed_sitecustomize()

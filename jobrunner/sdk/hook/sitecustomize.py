"""On every stage's PYTHONPATH: lets the watchdog ask any Python process for its threads' stacks."""

import faulthandler
import os
import signal
import sys
from importlib.machinery import PathFinder

if os.access(os.environ.get("JOBRUNNER_STACKS", ""), os.W_OK):
    # SIGURG, because processes that never loaded this file ignore it.
    faulthandler.register(signal.SIGURG, os.open(os.environ["JOBRUNNER_STACKS"], os.O_WRONLY | os.O_APPEND))

_rest = [entry for entry in sys.path if not __file__.startswith(entry + os.sep + "sitecustomize")]
_shadowed = PathFinder.find_spec("sitecustomize", _rest)
if _shadowed and _shadowed.loader:
    from importlib.util import module_from_spec

    _shadowed.loader.exec_module(module_from_spec(_shadowed))

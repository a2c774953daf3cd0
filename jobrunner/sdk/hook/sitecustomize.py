"""On every stage's PYTHONPATH: each Python process gives its stacks when asked, and lists the modules that it loads.

It runs in whichever Python 3 the stage starts, and must never be the reason why a program fails.
"""

import faulthandler
import os
import signal
import sys
from importlib.machinery import ExtensionFileLoader, PathFinder, SourceFileLoader
from os import close, fsencode, getcwd, stat, write  # bound now, as a test suite may mock them
from os import open as open_descriptor

_APPEND = os.O_WRONLY | os.O_APPEND
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + "/"
_listed = set()  # type: set[str]


def _list_module(listing: str, path: str) -> None:
    """One line: `module` or `package`, the file's ctime, and its path."""
    kind, identity = "module", path
    for marker in ("/site-packages/", "/dist-packages/"):
        folder, found, inner = path.partition(marker)
        if found:
            kind, identity = "package", folder + found + inner.partition("/")[0]
    if identity in _listed or "\n" in path or (kind == "module" and path.startswith(_STANDARD_LIBRARY)):
        return
    if not path.startswith("/"):
        path = getcwd() + "/" + path
    else:
        _listed.add(identity)
    line = fsencode(" ".join([kind, str(stat(path).st_ctime_ns), path]) + "\n")
    descriptor = open_descriptor(listing, _APPEND)
    try:
        write(descriptor, line)
    finally:
        close(descriptor)


def _list_what_it_loads(loader: type, listing: str) -> None:
    """A loader is made for every module that is found, by pytest and runpy too. An audit hook would slow timings."""
    original = loader.__init__  # type: ignore[misc]

    def __init__(self: object, *args: object, **kwargs: object) -> None:
        original(self, *args, **kwargs)
        try:  # noqa: SIM105
            _list_module(listing, self.path)  # type: ignore[attr-defined]
        except Exception:
            pass

    loader.__init__ = __init__  # type: ignore[misc]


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
    faulthandler.register(signal.SIGURG, os.open(os.environ["JOBRUNNER_STACKS"], _APPEND))
if os.environ.get("JOBRUNNER_IMPORTS"):
    _list_what_it_loads(SourceFileLoader, os.environ["JOBRUNNER_IMPORTS"])
    _list_what_it_loads(ExtensionFileLoader, os.environ["JOBRUNNER_IMPORTS"])
_run_shadowed_sitecustomize()

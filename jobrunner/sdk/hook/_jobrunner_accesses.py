"""Tells the runner which files, folders and variables this Python process uses. run/inputs/reported.py reads that.

Each entry is appended at once, so that forks, os._exit and SIGKILL lose nothing. Like sitecustomize.py, this runs in
whichever Python 3 the stage starts, and must never be the reason why a program fails.
"""

import atexit
import os
import sys
from importlib.machinery import PathFinder
from os import close, fsdecode, fsencode, getcwd, getpid, lseek, stat, write  # bound now: a test suite may mock them
from os import open as open_descriptor
from os.path import dirname, splitext

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_LOG = os.environ.get("JOBRUNNER_ACCESSES", "")
# Past this size only the folder and suffix of a data file are logged: each epoch's workers would list them all anew.
_DETAILED_BYTES = 16 << 20
# These list folders for their own purposes. What a glob asks for is logged as its pattern.
_LISTERS = ("importlib", "/pkg_resources/", "/pkgutil.py", "/_pytest/", "/glob.py", "/glob/")
_HELPERS = (__file__, "/pathlib", "genericpath")
_logged: "set[object]" = set()
_iterated_names: "dict[object, object]" = {}
_log_size = 0
_follows_torch_save = False


def _append(kind: str, text: str, ctime: int = 0, inode: int = 0) -> None:
    global _log_size
    descriptor = open_descriptor(_LOG, os.O_WRONLY | os.O_APPEND)
    try:
        write(descriptor, fsencode(" ".join([kind, str(ctime), str(inode), text.replace("\0", "")]) + "\0"))
        _log_size = lseek(descriptor, 0, os.SEEK_CUR)
    finally:
        close(descriptor)


def _absolute(given: "Any") -> str:
    path = fsdecode(given)
    return path if path.startswith("/") else getcwd() + "/" + path


def _log_path(kind: str, given: "Any") -> None:
    """Once for each path, with its ctime and inode, which are 0 if it is not there."""
    if isinstance(given, int):
        return
    path = _absolute(given)
    if _log_size > _DETAILED_BYTES and kind in ("read", "write", "probe") and not path.endswith(".py"):
        _log_text(kind + "-many", dirname(path) + "/*" + splitext(path)[1])
    elif (kind, path) not in _logged and not (kind == "probe" and _is_collecting_tests()):
        try:
            status = stat(path)
        except OSError:
            _log_text(kind, path)
        else:
            _logged.add((kind, path))
            _append(kind, path, status.st_ctime_ns, status.st_ino)


def _caller() -> str:
    """The file of the nearest frame that is neither ours nor one of the standard library's helpers."""
    frame: Any = sys._getframe()
    while frame.f_back and any(helper in frame.f_code.co_filename for helper in _HELPERS):
        frame = frame.f_back
    return str(frame.f_code.co_filename)


def _is_collecting_tests() -> bool:
    """pytest looks into everything beside the tests. The runner lists those, and has no use for the rest."""
    caller = _caller()
    return "/_pytest/" in caller and not caller.endswith("/findpaths.py")


def _log_text(kind: str, text: str) -> None:
    if (kind, text, 0) not in _logged:  # apart from the same path once it is there
        _logged.add((kind, text, 0))
        _append(kind, text)


def _source_of(path: str) -> str:
    """Python does not open a module's source when it has the bytecode."""
    folder, _, name = path.rpartition("/")
    if sys.pycache_prefix and path.startswith(sys.pycache_prefix):
        folder = folder[len(sys.pycache_prefix.rstrip("/")) :]
    elif folder.endswith("/__pycache__"):
        folder = dirname(folder)
    else:
        return path
    return folder + "/" + name.partition(".")[0] + ".py"


def _on_open(path: "Any", mode: "str | None", flags: int) -> None:
    if path == _LOG:
        return
    if isinstance(path, str) and path.endswith(".pyc"):
        _log_path("read", _source_of(path))
        _follow_torch_save()
    elif flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL) or (mode and mode[0] in "wax"):
        _log_path("write", path)
    else:
        _log_path("update" if flags & os.O_RDWR else "read", path)


def _on_library(path: "Any") -> None:
    if path and "/" in fsdecode(path):
        _log_path("read", path)


def _on_program(executable: "Any", arguments: "Any", folder: "Any", _: object) -> None:
    """It may well read the files among its arguments."""
    for argument in arguments:
        path = os.path.join(fsdecode(folder or ""), fsdecode(argument))
        if os.path.lexists(path):
            _log_path("probe", path)


def _on_listing(folder: "Any") -> None:
    caller = sys._getframe(3).f_code  # beyond _quietly and _audit
    is_pathlib_glob = "/pathlib" in caller.co_filename and caller.co_name != "iterdir"
    if not is_pathlib_glob and not any(lister in caller.co_filename for lister in _LISTERS):
        _log_path("list", "." if folder is None else folder)


def _on_glob(pattern: "Any", root: "Any") -> None:
    _log_text("glob", _absolute(os.path.join(fsdecode(root or ""), fsdecode(pattern))))


def _on_change(path: "Any", folder_descriptor: "int | None" = None) -> None:
    if folder_descriptor in (None, -1):
        _log_path("replace", path)


def _on_rename(source: "Any", target: "Any", source_descriptor: int, target_descriptor: int) -> None:
    _on_change(source, source_descriptor)
    _on_change(target, target_descriptor)


_HANDLERS: "dict[str, Callable[..., object]]" = {
    "open": _on_open,
    "import": lambda name, extension, *_: _on_library(extension),
    "ctypes.dlopen": _on_library,
    "subprocess.Popen": _on_program,
    "sqlite3.connect": lambda path: _log_path("update", path),
    "os.listdir": _on_listing,
    "os.scandir": _on_listing,
    "glob.glob/2": lambda pattern, recursive, root, _: _on_glob(pattern, root),
    "pathlib.Path.glob": lambda root, pattern: _on_glob(pattern, root),
    "pathlib.Path.rglob": lambda root, pattern: _on_glob("**/" + fsdecode(pattern), root),
    "os.mkdir": lambda path, *_: _log_path("mkdir", path),
    "os.truncate": lambda path, _: _log_path("write", path),
    "os.chmod": lambda path, *_: _log_path("update", path),
    "os.link": lambda path, *_: _log_path("update", path),
    "os.utime": lambda path, *_: _log_path("update", path),
    "os.remove": _on_change,
    "os.rename": _on_rename,
    "shutil.rmtree": _on_change,
}


def _audit(event: str, arguments: "tuple[Any, ...]") -> None:
    if event in _HANDLERS:
        _quietly(_HANDLERS[event], *arguments)


def _quietly(function: "Callable[..., object]", *arguments: object) -> None:
    try:  # noqa: SIM105
        function(*arguments)
    except Exception:
        pass


class _Logging:
    """Stands in for a function that takes a path and raises no audit event. Like a built-in, it is never bound."""

    def __init__(self, kind: str, module: "Any", name: str) -> None:
        self._kind, self.__wrapped__ = kind, getattr(module, name)
        self.__module__, self.__name__, self.__qualname__ = module.__name__, name, name
        for abilities in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks, os.supports_effective_ids):
            if self.__wrapped__ in abilities:
                abilities.add(self)
        setattr(module, name, self)

    def __call__(self, /, *arguments: "Any", **keywords: "Any") -> "Any":
        if arguments and keywords.get("dir_fd") is None:
            _quietly(_log_path, self._kind, arguments[0])
        return self.__wrapped__(*arguments, **keywords)

    def __reduce__(self) -> str:
        return self.__name__


def _follow_torch_save() -> None:
    """It writes from C++, and a checkpoint that is loaded and saved again would look like somebody else's edit."""
    global _follows_torch_save
    if not _follows_torch_save and hasattr(sys.modules.get("torch.serialization"), "_open_zipfile_writer"):
        _follows_torch_save = True
        _Logging("write", sys.modules["torch.serialization"], "_open_zipfile_writer")


def _on_variable(name: "Any") -> None:
    # A copy of the whole environment asks for the very objects that iteration gave it.
    if _iterated_names.pop(name, None) is not name:
        _quietly(lambda: _log_text("variable", fsdecode(name)))


def _on_iteration(name: object) -> None:
    _iterated_names[name] = name


def _follow_variables() -> None:
    environ: Any = type(os.environ)
    get, iterate = environ.__getitem__, environ.__iter__

    def __getitem__(self: object, key: str) -> "Any":
        if key.__class__ in (str, bytes):
            _on_variable(key)
        return get(self, key)

    def __iter__(self: object) -> "Any":
        for key in iterate(self):
            _on_iteration(key)
            yield key

    # What torch.compiler.assume_constant_result sets: torch.compile then calls these, and does not break its graph.
    _on_variable._dynamo_marked_constant = _on_iteration._dynamo_marked_constant = True  # type: ignore[attr-defined]
    environ.__getitem__, environ.__iter__ = __getitem__, __iter__


def _on_missing_module(name: str) -> None:
    for folder in sys.path:
        _log_text("no-module", _absolute(folder) + "/" + name)


def _follow_missing_modules() -> None:
    find = PathFinder.find_spec

    def find_spec(cls: type, fullname: str, path: "Any" = None, target: "Any" = None) -> "Any":
        spec = find(fullname, path, target)
        if spec is None and path is None:
            _quietly(_on_missing_module, fullname)
        return spec

    PathFinder.find_spec = classmethod(find_spec)  # type: ignore[assignment, method-assign]


def _announce() -> None:
    _quietly(_append, "process", str(getpid()))


def start() -> None:
    _announce()
    os.register_at_fork(after_in_child=_announce)
    _Logging("probe", os, "stat")
    _Logging("probe", os, "access")
    _follow_variables()
    _follow_missing_modules()
    # Python empties the modules that it knows of, and the destructors that run then still come through here.
    atexit.register(sys.modules.pop, __name__, None)
    sys.addaudithook(_audit)

"""What can be told about files from their paths. Paths are strings here, as there may be very many."""

import os
import re
import stat
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import islice

from ...base import digests

_SHELL = (".sh", ".bash", ".mk", "Makefile", "makefile")
_CODE = (*_SHELL, ".py", ".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp")
_SETTINGS = (".yaml", ".yml", ".toml", ".cfg", ".ini", ".env")
_JSON_SETTINGS = re.compile("conf|cfg|param|setting|option")
_SYSTEM = ("/bin", "/dev", "/etc", "/lib", "/lib64", "/proc", "/run", "/sbin", "/sys", "/usr", "/var/log")
_ENTRIES_OF_A_FOLDER = 5_000
_ENTRIES_OF_A_TREE = 200_000
_VOLATILE = ("/dev", "/proc", "/run", "/sys", "/var/log", "/var/run")
_DISKS = ("/dev/shm", "/run/media")
_LITTER = re.compile(
    r"/(\.(git|hg|pytest_cache|hypothesis|nv|triton)|__pycache__|torchinductor_[^/]+|[^/]+\.(egg|dist)-info)(/|$)"
)
PACKAGE_FOLDERS = ("/site-packages", "/dist-packages")
_INSTALLED = re.compile(r".*/(site|dist)-packages(/[^/]+|$)|.*/lib(64)?/python3\.\d+t?(?=/|$)")
_WILDCARD = re.compile(r"[*?[]")


def is_code(path: str) -> bool:
    return path.endswith(_CODE)


def is_handwritten(path: str) -> bool:
    """Code and settings, which people edit and stages rarely do."""
    if path.endswith(".json"):  # as often a stage's results
        return _JSON_SETTINGS.search(os.path.basename(path)) is not None
    return path.endswith(_CODE + _SETTINGS)


def is_shell_script(path: str) -> bool:
    if path.endswith(_SHELL):
        return True
    if "." in os.path.basename(path) or not os.access(path, os.X_OK) or not os.path.isfile(path):
        return False
    with suppress(OSError), open(path, "rb") as file:
        return re.match(rb"#!.*sh\b", file.readline(100)) is not None
    return False


def is_script(path: str) -> bool:
    """The user's own code or settings, in which paths and variables may be spelled out."""
    return not installed_root(path) and (is_handwritten(path) or is_shell_script(path)) and os.path.isfile(path)


def is_test(path: str) -> bool:
    name = os.path.basename(path)
    return name.endswith(".py") and (name.startswith("test_") or name.endswith("_test.py") or name == "conftest.py")


def is_within(path: str, folders: Iterable[str]) -> bool:
    folders = tuple(folders)
    if not path.startswith(folders):  # quick, and true of most
        return False
    return any(path.startswith(folder) and path[len(folder) : len(folder) + 1] in ("", "/") for folder in folders)


def is_system(path: str) -> bool:
    return is_within(path, _SYSTEM)


def is_volatile(path: str) -> bool:
    """What the system and tools keep for themselves."""
    return (is_within(path, _VOLATILE) and not is_within(path, _DISKS)) or _LITTER.search(path) is not None


def installed_root(path: str) -> str | None:
    """The installed package or module, or the standard library, that this is part of."""
    found = _INSTALLED.match(path) if "python3" in path or "-packages" in path else None
    return found[0] if found else None


def foreign_root(path: str, job_folder: str) -> str | None:
    """Its `installed_root`, unless the job was shipped in that package: a job's files are its own wherever they lie."""
    root = installed_root(path)
    return root if root != installed_root(job_folder) else None


def is_shared(folder: str) -> bool:
    """Too many other programs work here for its files to say anything about a stage."""
    return os.path.dirname(folder) == "/" or is_system(folder) or is_shared_as_a_whole(folder)


def is_shared_as_a_whole(folder: str) -> bool:
    """A home folder, /tmp or the like, as opposed to one data set's."""
    if folder in ("/", *_SYSTEM) or is_within(os.path.realpath(os.path.expanduser("~")), [folder]):
        return True
    try:
        return bool(os.stat(folder).st_mode & stat.S_ISVTX)
    except OSError:
        return False


def folder_of_pattern(pattern: str) -> str:
    """The part before any wildcard."""
    return os.path.dirname(_WILDCARD.split(pattern, maxsplit=1)[0])


def may_match(path: str, pattern: str) -> bool:
    """As in a shell, one star stops at a slash."""
    if "**/" in pattern:
        return fnmatchcase(path, pattern.replace("**/", "*"))
    return path.count("/") == pattern.count("/") and fnmatchcase(path, pattern)


def files_in(root: str, *, deep: bool) -> Iterator[str]:
    """All of them, however many, but for those in environments, caches and results."""
    for folder, subfolders, names in os.walk(root):
        if folder != root and not set(names).isdisjoint(digests.GENERATED_MARKERS):
            subfolders.clear()
            continue
        yield from (f"{folder}/{name}" for name in names)
        wanted = (name for name in subfolders if not digests.is_litter(name) and f"/{name}" not in PACKAGE_FOLDERS)
        subfolders[:] = wanted if deep else []


def walk(root: str, skip: Callable[[str], bool] = lambda _: False) -> Iterator[tuple[str, list[os.DirEntry[str]]]]:
    """Folders and their entries, nearest first, without environments, caches and results.

    The entries of huge folders are cut short, so that a data set beside a job does not delay its start.
    """
    waiting, listed = deque([root]), 0
    while waiting:
        folder = waiting.popleft()
        try:
            with os.scandir(folder) as found:
                entries = list(islice(found, _ENTRIES_OF_A_FOLDER if listed < _ENTRIES_OF_A_TREE else 0))
        except OSError:
            continue
        listed += len(entries)
        if folder != root and any(entry.name in digests.GENERATED_MARKERS for entry in entries):
            continue
        yield folder, entries
        for entry in entries:
            is_litter = digests.is_litter(entry.name) and entry.name != "__pycache__"
            if entry.is_dir(follow_symlinks=False) and not is_litter and not skip(entry.path):
                waiting.append(entry.path)


def is_generated(folder: str) -> bool:
    return any(os.path.exists(os.path.join(folder, marker)) for marker in digests.GENERATED_MARKERS)

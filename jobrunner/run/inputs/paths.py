"""What can be told about files from their paths. Paths are strings here, as there may be very many."""

import os
import re
import stat
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice

from ...base import digests

_CODE = (".py", ".sh", ".bash", ".mk", "Makefile", "makefile", ".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp")
_SETTINGS = (".yaml", ".yml", ".toml", ".cfg", ".ini", ".env")
_JSON_SETTINGS = re.compile("conf|cfg|param|setting|option")
_SYSTEM = ("/bin", "/dev", "/etc", "/lib", "/lib64", "/proc", "/run", "/sbin", "/sys", "/usr", "/var/log")
_ENTRIES_OF_A_FOLDER = 5_000
_ENTRIES_OF_A_TREE = 200_000
_VARIABLE = re.compile(r"\$\{?(\w+)\}?")
_QUOTED = re.compile(r"""["']([^"'\n]{1,1024})["']""")
_WORD = re.compile(r"""[^\s"'`=:;,|&<>()\[\]{}\0]+""")


def is_code(path: str) -> bool:
    return path.endswith(_CODE)


def is_handwritten(path: str) -> bool:
    """Code and settings, which people edit and stages rarely do."""
    if path.endswith(".json"):  # as often a stage's results
        return _JSON_SETTINGS.search(os.path.basename(path)) is not None
    return path.endswith(_CODE + _SETTINGS)


def is_test(path: str) -> bool:
    name = os.path.basename(path)
    return name.endswith(".py") and (name.startswith("test_") or name.endswith("_test.py") or name == "conftest.py")


def is_within(path: str, folders: Iterable[str]) -> bool:
    return any(path.startswith(folder) and path[len(folder) : len(folder) + 1] in ("", "/") for folder in folders)


def is_system(path: str) -> bool:
    return is_within(path, _SYSTEM)


def is_shared(folder: str) -> bool:
    """Too many other programs work here for its files to say anything about a stage."""
    if os.path.dirname(folder) == "/" or folder == os.path.realpath(os.path.expanduser("~")) or is_system(folder):
        return True
    try:
        return bool(os.stat(folder).st_mode & stat.S_ISVTX)  # as /tmp is
    except OSError:
        return True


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


def named_in(text: str, starts: Iterable[str], variables: Mapping[str, str]) -> set[str]:
    """The existing paths that a command or script spells out and that may lead away from the folders `starts`."""
    text = _VARIABLE.sub(lambda found: variables.get(found[1], ""), text)
    words = {*_WORD.findall(text), *_QUOTED.findall(text)}
    leaving = {os.path.expanduser(word) for word in words if word.startswith(("/", "~/", "..")) and "\0" not in word}
    # "$(dirname "$0")/../common.sh" leaves the word /../common.sh.
    leaving = {word[1:] if word.startswith("/..") else word for word in leaving}
    paths = {os.path.join(start, word) for start in starts for word in leaving}
    return {os.path.realpath(path) for path in paths if os.path.exists(path)}


def is_generated(folder: str) -> bool:
    return any(os.path.exists(os.path.join(folder, marker)) for marker in digests.GENERATED_MARKERS)

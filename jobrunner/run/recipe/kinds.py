"""Which of the files that a stage read are the job's code, and so are copied. All others are only named."""

import os
import re
import sys
from collections.abc import Iterable
from functools import cache, lru_cache
from pathlib import Path
from typing import Literal

from ...base import machine
from ...base.redact import Redactor, assigns_a_secret
from ..inputs import paths

_LARGEST_CODE = 4 << 20
# A larger YAML file is more likely a data set.
_LARGEST_SETTINGS = 128 << 10
_NAME_OF_SECRETS = re.compile(
    r"\.env(rc|\..*)?|.*\.(env|pem|key)|\.(netrc|pgpass|pypirc)|id_[a-z]+\d*|(.*[._-])?(secrets?|credentials?)(\..*)?"
)
_CACHE_VARIABLES = ("XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE", "TORCH_HOME", "TORCH_EXTENSIONS_DIR")
_MARKERS = ("pyvenv.cfg", "CACHEDIR.TAG")


@cache
def _folders_of_the_machine() -> list[str]:
    caches = [str(machine.cache_folder()), *filter(None, map(os.environ.get, _CACHE_VARIABLES))]
    return [os.path.realpath(folder) for folder in (sys.prefix, sys.base_prefix, *caches)]


@lru_cache(maxsize=10_000)
def _is_marked(folder: Path) -> bool:
    return any(os.path.exists(folder / marker) for marker in _MARKERS)


def is_the_machines(path: str, own_folders: Iterable[str]) -> bool:
    """Part of the system, of a Python environment, of a cache, or of what tools keep in hidden folders."""
    if paths.installed_root(path):
        return all(paths.foreign_root(path, folder) for folder in own_folders)
    # The job's own folder may lie anywhere, /usr/src/app included.
    shared = max((os.path.commonpath([path, folder]) for folder in own_folders), key=len)
    system = [folder for folder in _folders_of_the_machine() if not paths.is_within(shared, [folder])]
    if paths.is_within(path, system) or (paths.is_system(path) and not paths.is_within(path, own_folders)):
        return True
    if Path(path).parent == Path.home() and Path(path).name.startswith(".") and not _is_named_secret(path):
        return True
    beyond = [folder for folder in Path(path).parents if len(str(folder)) > len(shared)]
    is_outside = shared == str(Path.home()) or not paths.is_within(path, own_folders)
    return any((is_outside and folder.name.startswith(".")) or _is_marked(folder) for folder in beyond)


def kind_of(path: str, redactor: Redactor) -> Literal["code", "data", "secret"]:
    """Raises OSError."""
    is_code = paths.is_code(path) or _is_program(path)
    if _is_named_secret(path) and not path.endswith(".py"):
        return "secret"
    is_settings = paths.is_handwritten(path) and not os.path.basename(path).startswith(".")
    largest = _LARGEST_CODE if is_code else _LARGEST_SETTINGS
    if not (is_code or is_settings) or os.path.getsize(path) > largest:
        return "data"
    content = Path(path).read_bytes()
    may_be_bare = not is_code or paths.is_shell_script(path)
    if redactor.data(content) != content or assigns_a_secret(content.decode(errors="replace"), may_be_bare=may_be_bare):
        return "secret"
    return "code"


def place_of_copy(name: str) -> str:
    """Within the folder of copies, for a name that may lead out of the job's."""
    parts = Path(name).parts
    if climbs := parts.count(".."):
        parts = (f"_up{climbs}", *parts[climbs:])
    elif parts[0] == "/":
        parts = ("_root", *parts[1:])
    # Results often lie inside a project, whose pytest must not collect the copies.
    is_in_the_way = paths.is_test(name) or name == "job.yaml"
    return "/".join(parts) + (".kept" if is_in_the_way else "")


def _is_named_secret(path: str) -> bool:
    return _NAME_OF_SECRETS.fullmatch(os.path.basename(path).lower()) is not None


def _is_program(path: str) -> bool:
    if not os.access(path, os.X_OK):
        return False
    with open(path, "rb") as file:
        return file.read(2) == b"#!"

"""Files and modules that a stage looked for in vain.

A program may ask whether any text is a path, such as a prompt or a key. So a record holds only the folder that
exists, and a digest of each name that it lacked.
"""

import os
import zlib
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress


def first_missing_part(path: str) -> str | None:
    """None if nothing could appear there, as under a file."""
    while not os.path.lexists(folder := os.path.dirname(path)):
        path = folder
    return path if os.path.isdir(folder) else None


def signed(files: Iterable[str], modules: Iterable[str]) -> dict[str, str]:
    """By folder. Each module's name is joined to a folder that lacked it."""
    found = defaultdict(set)
    for path in files:
        found[os.path.dirname(path)].add(_digest(os.path.basename(path)))
    for path in modules:
        found[os.path.dirname(path)].add(_digest(f"import {os.path.basename(path)}"))
    return {folder: " ".join(sorted(names)) for folder, names in sorted(found.items())}


def first_arrival(folder: str, signature: str) -> str | None:
    lacked = set(signature.split())
    return next((name for name in sorted(_entries(folder)) if not lacked.isdisjoint(_digests_of(name))), None)


def without(signature: str, names: Iterable[str]) -> str:
    """So that these may arrive."""
    allowed = {digest for name in names for digest in _digests_of(name)}
    return " ".join(digest for digest in signature.split() if digest not in allowed)


def modules_in(folder: str) -> set[str]:
    return set(filter(None, map(_module, _entries(folder))))


def _entries(folder: str) -> list[str]:
    with suppress(OSError):
        return os.listdir(folder)
    return []


def _module(name: str) -> str | None:
    return name.partition(".")[0] if "." not in name or name.endswith((".py", ".so")) else None


def _digests_of(name: str) -> list[str]:
    module = _module(name)
    return [_digest(name), _digest(f"import {module}")] if module else [_digest(name)]


def _digest(name: str) -> str:
    return f"{zlib.crc32(os.fsencode(name)):08x}"

"""Digests of files, source trees and settings."""

import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

LOCK_NAME = ".jobrunner-lock"
_NOT_SOURCE = {".git", ".hg", "__pycache__", ".pytest_cache", ".hypothesis", ".tox", ".nox", ".DS_Store"}
# A folder that holds one of these is an environment, a cache or a results folder.
GENERATED_MARKERS = ("pyvenv.cfg", "CACHEDIR.TAG", LOCK_NAME)


def of_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def of_bytes(content: bytes) -> str:
    """As `of_local` gives for a file with this content."""
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def of_value(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def source_files(root: Path, folder: Path | None = None) -> Iterator[Path]:
    """Files and links under `root`, relative to it, without what tools leave lying in a source tree."""
    for path in sorted((folder or root).iterdir()):
        if is_litter(path.name):
            continue
        if path.is_symlink() or path.is_file():
            yield path.relative_to(root)
        elif path.is_dir() and not is_generated(path):
            yield from source_files(root, path)


def is_litter(name: str) -> bool:
    return name in _NOT_SOURCE or name.endswith(".egg-info")


def is_generated(folder: Path) -> bool:
    if any((folder / marker).exists() for marker in GENERATED_MARKERS):
        return True
    # setuptools would pack what an earlier build left here, deleted modules included.
    return folder.name == "build" and any(folder.glob("bdist.*"))


def of_tree(root: Path) -> str:
    """Of names and contents only, so that an archive and a checkout of one commit agree."""
    digest = hashlib.sha256()
    for name in source_files(root):
        path = root / name
        content = f"link {path.readlink()}" if path.is_symlink() else of_file(path)
        digest.update(os.fsencode(f"{name.as_posix()}\0{content}\n"))
    return f"sha256:{digest.hexdigest()}"


def of_local(path: Path) -> str:
    return of_tree(path) if path.is_dir() else f"sha256:{of_file(path)}"

"""Cached environments, and whether one is still what the `install` stage built."""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ..base import digests
from . import cache
from .history import History

MARKER = "installed.json"


@dataclass(frozen=True)
class Built:
    """`inputs` has the digest of everything on this machine that went into the environment."""

    facts: dict[str, Any]
    inputs: dict[str, str]


def reuse_or_build(key: str, build: Callable[[Path], Built]) -> tuple[Path, dict[str, Any], bool]:
    """Its folder, the facts that `build` returned, and whether it was reused.

    A venv cannot be renamed into place, so the marker is written last. An environment that is no longer
    intact is passed over but left alone: another job may be running in it.
    """
    with cache.locked("environments", key) as area:
        for folder in sorted(area.glob(f"{key}-*")):
            if not (folder / MARKER).exists():
                shutil.rmtree(folder, ignore_errors=True)
            elif is_intact(folder):
                return folder, _marker(folder)["facts"], True
        folder = Path(tempfile.mkdtemp(prefix=f"{key}-", dir=area))
        built = build(folder)
        (folder / "marker.partial").write_text(json.dumps({**asdict(built), "files": _digest_of_files(folder)}))
        (folder / "marker.partial").rename(folder / MARKER)
        return folder, built.facts, False


def is_intact(folder: Path) -> bool:
    """It is there, and neither its inputs nor its files have changed. If so, it stays until this job ends."""

    def is_as_built() -> bool:
        try:
            return _marker(folder).get("files") == _digest_of_files(folder)
        except OSError:
            return False

    if has_changed_inputs(folder) or not is_as_built():
        return False
    # Only now, or pruning would take a spoilt environment for one that is used.
    cache.mark_used(folder)
    return (folder / MARKER).exists()


def has_changed_inputs(folder: Path) -> bool:
    """False for an environment that is gone, of which nothing is known."""
    inputs = _marker(folder).get("inputs", {})
    return any(_has_changed(location, digest) for location, digest in inputs.items())


def _has_changed(location: str, digest: str) -> bool:
    if history := History.at(location):
        return not history.was_pruned and history.digest() != digest
    return digest_of_input(location) != digest


def digest_of_input(location: str) -> str:
    """Of a file or a folder, or of the branches and tags of `git+` and a repository's path. Empty if it is gone."""
    try:
        if location.startswith("git+"):
            listing = subprocess.run(["git", "ls-remote", "--", location.removeprefix("git+")], capture_output=True)
            return digests.of_value(listing.stdout.hex())
        return digests.of_local(Path(location))
    except OSError:
        return ""


def _marker(folder: Path) -> dict[str, Any]:
    try:
        marker: dict[str, Any] = json.loads((folder / MARKER).read_bytes())
    except (OSError, ValueError):
        return {}
    return marker


def _digest_of_files(folder: Path) -> str:
    """The source tree by its content. The venv, which may be gigabytes, by times that no edit can put back."""
    (folder / "venv/bin/python").stat()  # raises if the interpreter that it links to is gone
    stamps = {}
    for parent, subfolders, names in os.walk(folder / "venv"):
        subfolders[:] = [name for name in subfolders if name != "__pycache__"]
        links = [name for name in subfolders if Path(parent, name).is_symlink()]
        for name in names + links:
            status = os.lstat(f"{parent}/{name}")
            stamps[f"{parent}/{name}"] = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    return digests.of_value([digests.of_tree(folder / "source"), stamps])

"""The cache that several jobs may share. Nothing in it counts until it is complete."""

import fcntl
import json
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from jobrunner.api import Failed
from jobrunner.base import machine

MARKER = "installed.json"


@contextmanager
def _locked(area: str, key: str) -> Iterator[Path]:
    root = machine.cache_folder()
    try:
        (root / area).mkdir(parents=True, exist_ok=True)
        # Keeps a cache that lies inside a local upstream out of its digest, and out of backups.
        (root / area / "CACHEDIR.TAG").write_text("Signature: 8a477f597d28d172789f06886806bc55\n")
        lock = (root / area / f"{key}.lock").open("a")
    except OSError as error:
        raise Failed(f"cannot write to the cache {root}: {error.strerror}; set JOBRUNNER_CACHE") from None
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield root / area


def download(key: str, fill: Callable[[Path], object]) -> Path:
    """A folder that `fill` has filled, now or earlier."""
    with _locked("downloads", key) as area:
        done, partial = area / key, area / f"{key}.partial"
        if not done.exists():
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            fill(partial)
            partial.rename(done)
        return done


def environment(
    key: str, build: Callable[[Path], dict[str, Any]], state: Callable[[Path], str]
) -> tuple[Path, dict[str, Any], bool]:
    """Its folder, what `build` returned, and whether it was reused.

    A venv cannot be renamed into place, so the marker is written last. One whose `state` a stage has
    changed since is passed over but left alone: another job may be running in it.
    """
    with _locked("environments", key) as area:
        for folder in sorted(area.glob(f"{key}-*")):
            if not (folder / MARKER).exists():
                shutil.rmtree(folder, ignore_errors=True)
            elif (marker := json.loads((folder / MARKER).read_bytes()))["state"] == state(folder):
                return folder, marker["facts"], True
        folder = Path(tempfile.mkdtemp(prefix=f"{key}-", dir=area))
        facts = build(folder)
        (folder / "marker.partial").write_text(json.dumps({"state": state(folder), "facts": facts}))
        (folder / "marker.partial").rename(folder / MARKER)
        return folder, facts, False

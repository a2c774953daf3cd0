"""The cache that several jobs share: filling an entry, and removing entries that no running job needs.

Each running job holds a lock on a file in `running/`, and every use of an entry sets the entry's time.
So an entry is safe to remove if it was last used before the oldest running job began.
"""

import fcntl
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ..api import Failed
from ..base import machine

#: Each of these holds many entries, whose names start with a digest.
KEYED_AREAS = ("environments", "downloads", "compile")
#: Each of these is one entry, as its files belong together.
WHOLE_AREAS = ("hub", "bytecode")
_ENTRY_NAME = re.compile(r"[0-9a-f]{16}(-\w+|\.partial)?")
_RUNNING = "running"
_DISCARDED = "discarded"
_PRUNING_LOCK = "pruning.lock"


@dataclass(frozen=True)
class Entry:
    area: str
    folder: Path
    last_used: float


@contextmanager
def _lock(path: Path, mode: int) -> Iterator[None]:
    with path.open("a+") as file:
        fcntl.flock(file, mode)
        yield


def _make_area(area: str) -> Path:
    folder = machine.cache_folder() / area
    folder.mkdir(parents=True, exist_ok=True)
    # Keeps a cache that lies inside a local upstream out of its digest, and out of backups.
    if not (folder / "CACHEDIR.TAG").exists():
        (folder / "CACHEDIR.TAG").write_text("Signature: 8a477f597d28d172789f06886806bc55\n")
    return folder


@contextmanager
def _pruning_lock(mode: int) -> Iterator[None]:
    with _lock(_make_area(_RUNNING) / _PRUNING_LOCK, mode):
        yield


@contextmanager
def locked(area: str, key: str) -> Iterator[Path]:
    """Yields the area's folder, while no other process works on this key."""
    with ExitStack() as stack:
        try:
            folder = _make_area(area)
            stack.enter_context(_lock(folder / f"{key}.lock", fcntl.LOCK_EX))
        except OSError as error:
            root = machine.cache_folder()
            raise Failed(f"cannot write to the cache {root}: {error.strerror}; set JOBRUNNER_CACHE") from None
        yield folder


def mark_used(folder: Path) -> None:
    """Call this before looking into an entry: from then on it stays until this job ends."""
    with suppress(OSError), _pruning_lock(fcntl.LOCK_SH):
        os.utime(folder)


def download(key: str, fill: Callable[[Path], object]) -> Path:
    """A folder that `fill` has filled, now or earlier. One that it did not finish never counts."""
    with locked("downloads", key) as area:
        done, partial = area / key, area / f"{key}.partial"
        mark_used(done)
        if not done.exists():
            mark_used(partial)
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            fill(partial)
            partial.rename(done)
        return done


@contextmanager
def in_use(compile_caches: Iterable[str] = ()) -> Iterator[None]:
    """Held for a whole run. A cache that cannot be written is left for the stage that needs it to report."""
    root = machine.cache_folder()
    with ExitStack() as stack:
        with suppress(OSError), _pruning_lock(fcntl.LOCK_SH):
            descriptor, name = tempfile.mkstemp(suffix=".job", dir=root / _RUNNING)
            stack.callback(os.close, descriptor)
            stack.callback(Path(name).unlink, missing_ok=True)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        # Triton, Inductor and Python use these without telling us.
        mark_used(root / "bytecode")
        for path in map(Path, compile_caches):
            if path.parent.parent == root / "compile":
                mark_used(path.parent)
        yield


def entries() -> list[Entry]:
    root = machine.cache_folder()
    folders = [(area, root / area) for area in WHOLE_AREAS]
    for area in KEYED_AREAS:
        folders += [(area, path) for path in sorted((root / area).glob("*")) if _ENTRY_NAME.fullmatch(path.name)]
    found = []
    for area, folder in folders:
        with suppress(FileNotFoundError):
            if not folder.is_symlink():  # the user has put it somewhere else, which is not ours to empty
                found.append(Entry(area, folder, folder.stat().st_mtime))
    return found


def size_of(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):  # a running job may remove it meanwhile
                total += os.lstat(Path(parent, name)).st_size
    return total


@dataclass(frozen=True)
class Pruned:
    removed: int
    freed_bytes: int
    kept_for_running_jobs: int


def prune(last_used_before: float) -> Pruned:
    """Entries are moved aside under the lock and deleted after it, so no job waits for the deleting."""
    with _pruning_lock(fcntl.LOCK_EX):
        discarded = _make_area(_DISCARDED)
        oldest_start = min(_starts_of_running_jobs(), default=float("inf"))
        old = [entry for entry in entries() if entry.last_used < last_used_before]
        unused = [entry for entry in old if entry.last_used < oldest_start]
        for entry in unused:
            entry.folder.rename(Path(tempfile.mkdtemp(prefix="entry-", dir=discarded), entry.folder.name))
        doomed = list(discarded.glob("entry-*"))  # with what an interrupted pruning left
    freed = 0
    for folder in doomed:
        freed += size_of(folder)
        shutil.rmtree(folder, ignore_errors=True)
        freed -= size_of(folder)
    return Pruned(len(unused), freed, len(old) - len(unused))


def _starts_of_running_jobs() -> Iterator[float]:
    for path in (machine.cache_folder() / _RUNNING).glob("*.job"):
        with suppress(FileNotFoundError), path.open("r+") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                yield os.fstat(file.fileno()).st_mtime
            else:
                path.unlink()  # its job was killed

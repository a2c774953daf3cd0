"""Saving results to a mount that may not lock, rename or append, and may flush late.

Files are copied whole. Then a numbered snapshot, which is never rewritten, says what should be
there. A reader takes the newest snapshot that parses, so a torn write costs one save at most.
"""

import io
import shutil
import sys
import time
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from ...base import digests
from ...records import reading
from ...records.results import Record, Results
from ...report import terminal
from ...run.attempt import JOURNAL
from ...run.runner import Observer

SNAPSHOTS = "snapshots"
_KEPT_SNAPSHOTS = 16
_SECONDS_BETWEEN_SAVES = 60
_RUNNING_LOG_BYTES = 8 << 20
_PACKED_BYTES = 6 << 20
_ZIP_HEADER_BYTES = 100


class Snapshot(BaseModel):
    """`files` has the sha256 of every other file. Only the last snapshot has an `exit_code`."""

    results: str | None = None
    files: dict[str, str] = {}
    exit_code: int | None = None


def _numbered(folder: Path) -> list[Path]:
    return sorted((folder / SNAPSHOTS).glob("[0-9]" * 6 + ".json"))


def newest(folder: Path) -> Snapshot | None:
    for path in reversed(_numbered(folder)):
        with suppress(OSError, ValueError):
            return Snapshot.model_validate_json(path.read_bytes())
    return None


def files_in(folder: Path) -> list[str]:
    """The plain files of a results folder, but for results.json, the snapshots and the lock."""
    names = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    visible = (name for name in names if not name.parts[0].startswith("."))
    return sorted(name.as_posix() for name in visible if name.parts[0] not in (SNAPSHOTS, reading.FILE_NAME))


def copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)


def restore(mount: Path, folder: Path) -> bool:
    """Take up what an earlier container of the same job saved, if there was one."""
    snapshot = newest(mount)
    if not snapshot or not snapshot.results:
        return False
    for name in files_in(mount):
        copy(mount / name, folder / name)
    (folder / reading.FILE_NAME).write_text(snapshot.results, encoding="utf-8")
    return True


class _Hashed(NamedTuple):
    size: int
    modified: int
    digest: str


class Mirror(Observer):
    def __init__(self, folder: Path, mount: Path) -> None:
        self.folder, self.mount = folder, mount
        self.number = max((int(path.stem) for path in _numbered(mount)), default=0)
        self.snapshot = Snapshot()
        self.last_save = time.monotonic()
        self.running: list[str] = []
        self._hashed: dict[str, _Hashed] = {}
        self._copied: dict[str, str] = {}

    def job_started(self, results: Results, folder: Path, names: Sequence[str]) -> None:
        self.save()

    def stage_started(self, name: str, record: Record) -> None:
        self.running = [*record.logs.values(), str(Path(record.logs["stdout"]).with_name(JOURNAL))]
        # results.json no longer holds the attempt that this one replaces.
        self.save(names=[old.record for old in record.history if (self.folder / old.record).exists()])

    def stage_progressed(self, name: str, figures: dict[str, Any]) -> None:
        # No artifacts: they are scrubbed of secrets only when the stage ends. Nothing large: deadlines wait for this.
        if time.monotonic() - self.last_save > _SECONDS_BETWEEN_SAVES:
            self.last_save = time.monotonic()
            for log in self.running:
                with suppress(OSError):
                    if (self.folder / log).stat().st_size <= _RUNNING_LOG_BYTES:
                        copy(self.folder / log, self.mount / log)
            with suppress(OSError):
                if (self.folder / reading.FILE_NAME).read_text(encoding="utf-8") != self.snapshot.results:
                    self.save(names=[])  # the stage has found failures

    def stage_ended(self, name: str, record: Record) -> None:
        self.save()

    def job_ended(self, results: Results, folder: Path) -> None:
        self.save(names=[])

    def take_snapshot(self, exit_code: int | None, names: Sequence[str] | None = None) -> None:
        """The mount is not touched. `names` are the files to look at again; by default all."""
        for name in files_in(self.folder) if names is None else names:
            try:
                name.encode()
                self._hash(name)
            except (OSError, UnicodeError):
                if exit_code is not None:
                    terminal.say(f"{name} is not saved: it cannot be read, or its name is not UTF-8", sys.stderr)
        path = self.folder / reading.FILE_NAME
        self.number += 1
        self.snapshot = Snapshot(
            results=path.read_text(encoding="utf-8") if path.exists() else None,
            files={name: hashed.digest for name, hashed in self._hashed.items()},
            exit_code=exit_code,
        )

    def _hash(self, name: str) -> None:
        status, last = (self.folder / name).stat(), self._hashed.get(name)
        if not last or (last.size, last.modified) != (status.st_size, status.st_mtime_ns):
            self._hashed[name] = _Hashed(status.st_size, status.st_mtime_ns, digests.of_file(self.folder / name))

    def save(self, names: Sequence[str] | None = None) -> None:
        self.take_snapshot(None, names)
        self.write()

    def write(self) -> None:
        """A failing mount does not stop the audit: the next save tries again, and the log has the second copy."""
        failures: list[OSError] = []
        for name, digest in self.snapshot.files.items():
            try:
                if self._copied.get(name) != digest:
                    copy(self.folder / name, self.mount / name)
                    self._copied[name] = digest
            except OSError as error:
                failures.append(error)
        try:
            write_snapshot(self.mount, self.number, self.snapshot)
            if self.snapshot.results:
                (self.mount / reading.FILE_NAME).write_text(self.snapshot.results, encoding="utf-8")
        except OSError as error:
            failures.append(error)
        with suppress(OSError):
            (self.mount / _snapshot_name(self.number - _KEPT_SNAPSHOTS)).unlink()
        if failures:
            terminal.say(f"cannot save to {self.mount}: {failures[0].strerror}", sys.stderr)
        self.last_save = time.monotonic()

    def packed(self) -> bytes:
        """A zip of the snapshot, and of as many files as a log should carry, smallest first."""
        buffer, room = io.BytesIO(), _PACKED_BYTES
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
            archive.writestr(_snapshot_name(self.number), self.snapshot.model_dump_json())
            for size, name in sorted((hashed.size, name) for name, hashed in self._hashed.items()):
                room -= size + 2 * len(name) + _ZIP_HEADER_BYTES  # a zip holds each name twice
                if room >= 0:
                    archive.write(self.folder / name, name)
        return buffer.getvalue()


def _snapshot_name(number: int) -> str:
    return f"{SNAPSHOTS}/{number:06}.json"


def write_snapshot(mount: Path, number: int, snapshot: Snapshot) -> None:
    (mount / SNAPSHOTS).mkdir(parents=True, exist_ok=True)
    (mount / _snapshot_name(number)).write_text(snapshot.model_dump_json(), encoding="utf-8")

"""The output folder: its lock, its results.json and its attempts."""

import errno
import fcntl
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ..base.digests import LOCK_NAME
from ..base.errors import StorageError, UserError
from . import reading
from .results import Attempt, Record, Results

_DEEPEST_INDENT = 3
_REMEDIES = {
    errno.ENOSPC: "free some space, then continue with --resume",
    errno.EDQUOT: "free some space, then continue with --resume",
}


@contextmanager
def saving(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        remedy = _REMEDIES.get(error.errno or 0, "choose a folder that can be written with --out")
        raise StorageError(f"cannot save to {path}: {error.strerror}; {remedy}") from None


def write_atomically(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())  # or a machine that loses power could keep the name without the bytes
        partial.replace(path)
    except OSError:
        with suppress(OSError):
            partial.unlink()
        raise


def _laid_out(value: Any, indent: int) -> str:
    """A line for each of a record's fields, and for each check or metric. Indenting further would add a third."""
    if not isinstance(value, dict) or not value or indent > _DEEPEST_INDENT:
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    margin = "\n" + " " * indent
    lines = (
        f"{margin} {json.dumps(key, ensure_ascii=False)}: {_laid_out(item, indent + 1)}" for key, item in value.items()
    )
    return "{" + ",".join(lines) + margin + "}"


class Store:
    """Holds the folder's lock while it is open. The kernel releases it however the runner ends."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self.path = self.folder / reading.FILE_NAME
        self._encoded: dict[str, tuple[Record, bytes]] = {}
        if self.folder.exists() and not self.folder.is_dir():
            raise UserError(f"{folder} is a file; --out takes a folder")
        with saving(folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            self._lock = (self.folder / LOCK_NAME).open("ab")
        for _ in range(10):  # `show` holds the lock for an instant
            try:
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(0.03)
            except OSError:
                return  # a mount without locks
            else:
                return
        self.close()
        raise UserError(f"{folder} is in use by another jobrunner; wait for it, or choose another folder with --out")

    def close(self) -> None:
        self._lock.close()

    def load(self) -> Results | None:
        return reading.parse(self.path) if self.path.exists() else None

    def save(self, results: Results) -> None:
        """Records are replaced, never changed, so each is encoded once however many stages the job has."""
        for name, record in results.stages.items():
            if name not in self._encoded or self._encoded[name][0] is not record:
                body = _laid_out(json.loads(record.model_dump_json()), indent=2)
                self._encoded[name] = (record, f"\n  {json.dumps(name)}: {body}".encode())
        head = results.model_dump_json(indent=1, exclude={"stages"}).removesuffix("\n}").encode()
        stages = b",".join(self._encoded[name][1] for name in results.stages)
        with saving(self.path):
            write_atomically(self.path, b'%b,\n "stages": {%b\n }\n}\n' % (head, stages))

    def attempt_folder(self, stage: str, attempt: int) -> Path:
        return self.folder / "stages" / stage / str(attempt)

    def new_attempt(self, stage: str, after: int) -> int:
        """Makes its folder, passing over any that a lost results.json left behind."""
        attempt = after + 1
        while self.attempt_folder(stage, attempt).exists():
            attempt += 1
        with saving(self.folder):
            (self.attempt_folder(stage, attempt) / "artifacts").mkdir(parents=True)
        return attempt

    def archive(self, stage: str, record: Record) -> list[Attempt]:
        """Keep a record that is about to be replaced, and return the history of its successor."""
        if record.started is None:
            return record.history
        path = self.attempt_folder(stage, record.attempt) / "record.json"
        with saving(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, record.model_dump_json(indent=1).encode())
        kept = Attempt(
            attempt=record.attempt,
            status=record.status,
            reason=record.reason,
            secs=record.secs,
            record=self.name(path),
            stale_because=record.stale_because,
        )
        return [*record.history, kept]

    def name(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()

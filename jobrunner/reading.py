"""Opening a results file."""

import fcntl
import json
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from .digests import LOCK_NAME
from .errors import UserError
from .results import SCHEMA_VERSION, Results

FILE_NAME = "results.json"
ABANDONED = "the runner was gone before the stage ended; continue with --resume"


def results_path(given: Path) -> Path:
    return given / FILE_NAME if given.is_dir() else given


def read(given: Path) -> Results:
    """A results.json or its folder, for presenting: a run whose runner is gone reads as interrupted."""
    path = results_path(given)
    # Asked first: a run that ends in between has its final status in the file.
    was_held = _is_held(path.parent)
    results = parse(path)
    if results.status == "running" and not (path.name == FILE_NAME and (was_held or _is_held(path.parent))):
        results.status = "interrupted"
        for record in results.stages.values():
            if record.status == "running":
                record.status, record.reason = "interrupted", ABANDONED
    return results


def parse(path: Path) -> Results:
    """The file as it stands."""
    try:
        data = json.loads(path.read_bytes())
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}; give a results.json or its folder") from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path}: cut short or not JSON ({error}); copy it again from the run's folder") from None
    return _validate(path, data)


def _validate(path: Path, data: Any) -> Results:
    version = data.get("schema_version") if isinstance(data, dict) else None
    if not isinstance(version, int):
        raise UserError(f"{path}: this JSON is not a results file; give the results.json that `jobrunner run` wrote")
    if version > SCHEMA_VERSION:
        raise UserError(f"{path}: schema {version} is newer than this jobrunner's {SCHEMA_VERSION}; upgrade jobrunner")
    try:
        return Results.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise UserError(f"{path}: damaged at {where} ({first['msg']}); copy it again from the run's folder") from None


def _is_held(folder: Path) -> bool:
    try:
        with (folder / LOCK_NAME).open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False

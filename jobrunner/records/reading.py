"""Opening a results file."""

import fcntl
import json
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ..base import quantities
from ..base.digests import LOCK_NAME
from ..base.errors import UserError
from . import legacy, migration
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
    results = _validate(path, _load(path))
    has_runner = path.name == FILE_NAME and (was_held or _is_held(path.parent))
    if results.status == "running" and not has_runner:
        results.status = "interrupted"
        for record in results.stages.values():
            if record.status == "running":
                record.status, record.reason = "interrupted", ABANDONED
    return results


def read_whole(given: Path) -> Results:
    """As `read`, and with every test's outcome known to unpack."""
    results = read(given)
    for name, record in results.stages.items():
        try:
            outcomes = record.tests.outcomes() if record.tests else {}
            if not isinstance(outcomes, dict) or not all(isinstance(each, str) for each in outcomes.values()):
                raise ValueError("not an outcome for each test")
        except ValueError as error:
            raise _damaged(results_path(given), f"stages.{name}.tests.packed", str(error)) from None
    return results


def parse(path: Path) -> Results:
    """The file as it stands, for a run to continue."""
    data = _load(path)
    if legacy.recognises(data):
        raise UserError(f"{path} was written by {legacy.WRITER}, and is kept; choose another folder with --out")
    return _validate(path, data)


def _load(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}; give a results.json or its folder") from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path}: cut short or not JSON ({error}); copy it again from the run's folder") from None


def _validate(path: Path, data: Any) -> Results:
    version = data.get("schema_version") if isinstance(data, dict) else None
    if type(version) is not int and not legacy.recognises(data):
        raise UserError(f"{path}: this JSON is not a results file; give the results.json that `jobrunner run` wrote")
    if version is not None and version > SCHEMA_VERSION:
        raise UserError(f"{path}: schema {version} is newer than this jobrunner's {SCHEMA_VERSION}; upgrade jobrunner")
    try:
        results = legacy.convert(data) if version is None else Results.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        raise _damaged(path, ".".join(map(str, first["loc"])), first["msg"]) from None
    for record in (*results.stages.values(), *results.removed_stages.values()):
        migration.upgrade(record)
    for stage, record in results.stages.items():
        for name, metric in record.metrics.items():
            try:
                metric.tolerance = None if metric.tolerance is None else quantities.tolerance(metric.tolerance)
            except ValueError as error:
                raise _damaged(path, f"stages.{stage}.metrics.{name}", str(error)) from None
    return results


def _damaged(path: Path, where: str, why: str) -> UserError:
    return UserError(f"{path}: damaged at {where} ({why}); copy it again from the run's folder")


def _is_held(folder: Path) -> bool:
    try:
        with (folder / LOCK_NAME).open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False

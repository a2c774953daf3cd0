"""What runs on the host: `python -m jobrunner.hosts.remote.container HOME MOUNT INDEX BEGAN`, after boot.py."""

import fcntl
import os
import shutil
import sys
import time
import traceback
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ...base import signals
from ...base.errors import StorageError, UserError
from ...job.loader import Audit
from ...records import reading
from ...records.results import Record, Results
from ...report import terminal
from ...run import runner
from ...run.plan import Selection
from ...run.target import Target, run_target
from .. import log_transport, order
from ..order import Order, Revision
from . import mirror

FILES = "files"
EARLIER = "earlier"
#: Names a folder whose lock is held while the audit runs.
TURN = "JOBRUNNER_TURN"
# Left between our deadline and the host's, to stop the stage and save. Slurm's limits fire up to a minute off.
_SAVING_SECONDS = 120


class _CommitRestorer(runner.Observer):
    """A commit that was sent as an archive no longer says which commit it is."""

    def __init__(self, sha: str) -> None:
        self.sha = sha

    def job_started(self, results: Results, folder: Path, names: Sequence[str]) -> None:
        self.results = results
        results.sha = self.sha

    def stage_ended(self, name: str, record: Record) -> None:
        self.results.sha = self.sha


def after_restart(asked: Selection, audit: Audit, attempts: dict[str, int], folder: Path) -> Selection:
    """What is left of a job that its host has started a second time."""
    path = folder / reading.FILE_NAME
    records = reading.parse(path).stages if path.exists() else {}
    passed = {name for name in asked.asked(audit.steps) if name in records and records[name].status == "ok"}
    passed_before = {name for name in passed if records[name].attempt == attempts.get(name)}
    if asked.resume or not passed_before:
        return replace(asked, resume=True)
    # An `ok` from before this submission is one that the user asked to have run again.
    done = passed - passed_before
    return replace(asked, only=tuple(name for name in asked.asked(audit.steps) if name not in done))


def within_limit(audit: Audit, limit: int | None, spent: float) -> Audit:
    """A slow start shortens the job's deadline, so that it still comes before the host's."""
    if limit is None or audit.job.timeout is None:
        return audit
    timeout = max(1.0, min(audit.job.timeout, limit - _SAVING_SECONDS - spent))
    return replace(audit, job=audit.job.model_copy(update={"timeout": timeout}))


def execute(
    ordered: Order,
    revision: Revision,
    audit: Audit,
    folder: Path,
    restarted: bool,
    observers: Sequence[runner.Observer] = (),
) -> int:
    """Returns an exit code however the run ends, so that what it left can still be saved."""
    redactor = runner.redactor_for(audit)
    try:
        asked = after_restart(ordered.selection, audit, revision.attempts, folder) if restarted else ordered.selection
        if revision.sha:
            observers = [_CommitRestorer(revision.sha), *observers]
        target = Target(audit, folder, revision.rev, revision.command)
        return run_target(target, asked, fail_on=ordered.fail_on, observers=observers).exit_code
    except UserError as error:
        terminal.say(redactor.text(str(error)), sys.stderr)
        return error.exit_code
    except Exception:
        terminal.say(redactor.text(traceback.format_exc()), sys.stderr)
        return StorageError.exit_code


def _wait_for_turn() -> None:
    if shared := os.environ.pop(TURN, None):
        lock = os.open(shared, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            terminal.say("waiting for another audit to finish with the GPU")
            fcntl.flock(lock, fcntl.LOCK_EX)


def main(home: Path, mount: Path, index: int, began: float) -> int:
    ordered = order.loads((home / order.FILE_NAME).read_text())
    revision = ordered.revisions[index]
    _wait_for_turn()
    # Under the name that it has at home, so that the paths in the closing table are true there.
    folder = home / "work" / revision.folder.lstrip("/")
    folder.mkdir(parents=True)
    os.chdir(home / "work")
    earlier = home / EARLIER / str(index)
    if earlier.exists():
        shutil.copytree(earlier, folder, dirs_exist_ok=True)
    restarted = mirror.restore(mount, folder)
    saver = mirror.Mirror(folder, mount)
    audit = within_limit(ordered.audit(revision, home / FILES), ordered.limit, time.time() - began)
    audit.folder.mkdir(parents=True, exist_ok=True)
    code = execute(ordered, revision, audit, folder, restarted, [saver])
    with signals.deferred():
        saver.take_snapshot(code)
        # The log first: a mount may hang.
        for line in log_transport.encode(f"{ordered.name}-{index}", saver.packed()):
            terminal.write(f"{line}\n")
        saver.write()
    return code


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), float(sys.argv[4])))

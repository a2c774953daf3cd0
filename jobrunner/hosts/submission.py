"""Starting jobs and guarding their folders, without ever starting one twice."""

import fcntl
import os
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from ..base.errors import UserError
from ..base.redact import Redactor
from ..records.store import Store, saving
from ..report import terminal
from . import named, watch
from . import receipt as receipts
from .backends.base import Host, HostError, Refused, Request, Unanswered
from .receipt import Receipt

# A request whose answer was lost may take a moment to show.
_LOOKUP_PAUSES = (0, 1, 3)


def claim(folder: Path, asks_to_continue: bool, stack: ExitStack) -> None:
    """Refuse a folder that is being filled. An ended job's results come home before a new job is sent."""
    if not folder.is_dir():
        Store(folder).close()  # makes the folder, or says why it cannot
    lock = os.open(folder, os.O_RDONLY)
    stack.callback(os.close, lock)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise UserError(f"another `jobrunner submit` is using {folder}") from None
    except OSError:
        pass  # a file system without locks
    last = receipts.read(folder)
    if last and last.exit_code is None:
        _settle_last(last, asks_to_continue)
    Store(folder).close()  # refuses a folder that a local run is using


def _settle_last(last: Receipt, asks_to_continue: bool) -> None:
    folder = last.folder
    try:
        state = named(last.host).state(last)
    except HostError as error:
        raise UserError(f"{folder} waits for a job, and {error}; if that job is gone, delete {last.path}") from None
    if state.is_active:
        raise watch.LeftRunning(f"{folder} already has a job ({state.detail}), so nothing was submitted.", [last], 2)
    watch.follow([last])
    if last.delivered and not asks_to_continue:
        raise UserError(f"an earlier job's results have just come home to {folder}; submit again to run it anew")


def start(host_name: str, request: Request, place: dict[str, str], started: list[Receipt]) -> None:
    """`started` gains each job as soon as it may exist."""
    host = named(host_name)
    every = [
        Receipt(
            folder=folder,
            host=host_name,
            submission=request.name,
            index=index,
            place=place,
            results_digest=receipts.results_digest(folder),
        )
        for index, folder in enumerate(request.folders)
    ]
    # An array starts all its tasks with one request.
    batches = [every] if host.shares_files else [[each] for each in every]
    for batch in batches:
        for receipt in batch:
            with saving(receipt.folder):
                (receipt.folder / receipts.LOG_NAME).unlink(missing_ok=True)
            receipt.save()
        started += batch
        terminal.say(f"Starting {', '.join(each.name for each in batch)} on {host.title}")
        try:
            host.start(request, batch[0])
        except HostError as error:
            if isinstance(error, Refused) or not _exists(host, batch[0], error):
                del started[-len(batch) :]
                if not isinstance(error, Unanswered):  # else the next submit looks for it once more
                    for receipt in batch:
                        receipt.path.unlink()
                raise
            said = Redactor([os.environ, request.secrets], request.secrets).text(str(error))
            terminal.say(f"{said}; the job exists all the same, and is not sent again", sys.stderr)
        for receipt in batch:
            receipt.place = batch[0].place  # with what the host's answer has added
            receipt.save()


def _exists(host: Host, receipt: Receipt, failure: HostError) -> bool:
    """Raises `failure` if the job cannot be looked for."""
    is_unanswered = isinstance(failure, Unanswered)
    for pause in _LOOKUP_PAUSES if is_unanswered else (0,):
        time.sleep(pause)
        try:
            state = host.state(receipt)
        except HostError:
            raise failure from None
        # Slurm lists a job that it has turned down, as one that failed.
        if state.is_active or (is_unanswered and state.phase == "ended"):
            return True
    return False

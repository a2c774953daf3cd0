"""Bringing an ended job's results into its folder, and saying what exit code they earn."""

import io
import sys
import tempfile
import time
import zipfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from ..base import digests
from ..base.errors import StorageError
from ..base.text import count
from ..records import reading
from ..records.store import Store, saving, write_atomically
from ..report import printing, terminal
from . import log_transport, named
from . import receipt as receipts
from .backends.base import HostError, State
from .receipt import Receipt
from .remote import mirror
from .remote.mirror import Snapshot

# A mount may still be flushing, or a shared disk caching, when its host says that the job is over.
_PAUSES = (1, 2, 4, 8, 15, 30)
_TRIES_WHEN_NOTHING_IS_DUE = 2
_REPORT = "report.html"


def _warn(text: str) -> None:
    terminal.say(text, sys.stderr)


def _damaged(staging: Path, snapshot: Snapshot) -> list[str]:
    return [
        name
        for name, digest in snapshot.files.items()
        if not (staging / name).is_file() or digests.of_file(staging / name) != digest
    ]


def _gather(
    receipt: Receipt, state: State, log: Sequence[str], staging: Path
) -> tuple[Snapshot | None, HostError | None]:
    """What the host stored, completed by the copy in the log."""
    packed = log_transport.decode(receipt.name, log)
    for tries, pause in enumerate((*_PAUSES, 0), 1):
        failure = None
        try:
            named(receipt.host).download(receipt, staging)
        except HostError as error:
            failure = error
        stored = mirror.newest(staging)
        if packed:
            zipfile.ZipFile(io.BytesIO(packed)).extractall(staging)
        snapshot = mirror.newest(staging)
        if snapshot and snapshot.exit_code is not None and not _damaged(staging, snapshot):
            if snapshot != stored:
                _warn(f"{receipt.folder}: rebuilt from the log, as the host's storage lacked the last results")
            return snapshot, None
        is_due = failure or packed or state.finished
        never_started = not (snapshot or log)
        if not is_due and (never_started or tries == _TRIES_WHEN_NOTHING_IS_DUE):
            break
        if tries == _TRIES_WHEN_NOTHING_IS_DUE:
            _warn(f"{receipt.folder}: waiting for the last results to arrive")
        time.sleep(pause)
    return snapshot, failure


def _install(receipt: Receipt, staging: Path, results: str, damaged: Sequence[str]) -> Path:
    """results.json goes last, so that it never names a file that is not there yet."""
    with closing(Store(receipt.folder)):
        folder = receipt.folder
        if receipts.results_digest(folder) not in (receipt.results_digest, None):
            folder /= receipt.name
            _warn(f"{receipt.folder} has changed since the job was submitted, so the job's results go to {folder}")
        with saving(folder):
            folder.mkdir(exist_ok=True)
            (folder / _REPORT).unlink(missing_ok=True)  # it shows the earlier results
            for name in mirror.files_in(staging):
                has_better = name in damaged and (folder / name).exists()
                if name not in (receipts.FILE_NAME, receipts.LOG_NAME) and not has_better:
                    mirror.copy(staging / name, folder / name)
            write_atomically(folder / reading.FILE_NAME, results.encode())
        if folder == receipt.folder:
            receipt.results_digest = receipts.results_digest(folder)
    return folder


def settle(receipt: Receipt, state: State, log: Sequence[str]) -> None:
    """Completes the receipt. The host's verdict is not the audit's: only the runner's own exit code can give 0."""
    host = named(receipt.host)
    log = max(log, receipt.kept_log(), key=len)
    kept = receipt.folder / receipts.LOG_NAME
    with saving(kept):
        write_atomically(kept, "".join(f"{line}\n" for line in log).encode(errors="replace"))
    with saving(receipt.folder), tempfile.TemporaryDirectory(prefix=".arriving-", dir=receipt.folder) as temporary:
        staging = Path(temporary)
        snapshot, failure = _gather(receipt, state, log, staging)
        code = snapshot.exit_code if snapshot else None
        damaged = _damaged(staging, snapshot) if snapshot else []
        folder = _install(receipt, staging, snapshot.results, damaged) if snapshot and snapshot.results else None
    if host.shares_files and (code == 0 or receipts.results_digest(receipt.folder) != receipt.results_digest):
        folder = receipt.folder
    again = receipts.command("fetch", [receipt])
    if failure:
        receipt.save()
        raise StorageError(f"{failure}; nothing has been deleted, so try again with: {again}")
    if damaged:
        _warn(
            f"{receipt.folder}: {count(len(damaged), 'file')} did not arrive whole, such as {damaged[0]}; try {again}"
        )
    if code is None:
        if folder:
            printing.print_ending(reading.read(folder), folder / reading.FILE_NAME)
        left = "these are the results that it last saved; continue with --resume" if folder else "it left no results"
        _warn(f"{receipt.folder}: the job ended ({state.detail}) before the audit did, and {left}")
    receipt.exit_code = StorageError.exit_code if code is None else code
    receipt.ending = state.detail
    receipt.is_whole = code is not None and not damaged
    if folder:
        receipt.delivered = str(folder.relative_to(receipt.folder))
    receipt.save()
    if not damaged:
        try:
            host.release(receipt)
        except HostError as error:
            _warn(f"{receipt.name} could not be removed from {host.title}: {error}")

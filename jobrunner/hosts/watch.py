"""Following submitted jobs to their end. Polling needs no connection to stay up."""

import os
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from ..base import signals
from ..base.errors import StorageError, UserError
from ..base.redact import Redactor
from ..report import terminal
from ..report.revisions import print_comparison
from . import log_transport, named, retrieve
from . import receipt as receipts
from .backends.base import HostError, State
from .receipt import Receipt

_LONGEST_PAUSE = 5
_OUT_OF_TOUCH_SECONDS = 600
_LAST_LOG_TRIES = 3


class Stopped(BaseException):
    """Not a KeyboardInterrupt, which huggingface_hub 1.33 swallows."""


class LeftRunning(UserError):
    """We stopped watching, and the jobs did not stop."""

    def __init__(self, why: str, left: Sequence[Receipt], exit_code: int) -> None:
        lines = [why]
        for each in left:
            host = named(each.host)
            lines.append(f"Unless it has ended, {each.name} on {host.title} {host.billing}.")
        if left:
            lines += [f"  follow: {receipts.command('fetch', left)}", f"  stop:   {receipts.command('cancel', left)}"]
        super().__init__("\n".join(lines))
        self.exit_code = exit_code


def unsettled(watched: Sequence[Receipt]) -> list[Receipt]:
    return [each for each in watched if each.exit_code is None]


@contextmanager
def leaving_jobs_running(watched: Sequence[Receipt]) -> Iterator[None]:
    """On a signal or an error, say what is still running and how to stop it. `watched` may grow meanwhile."""

    def stop(number: int, _frame: object) -> None:
        raise Stopped(number)

    heeded = [number for number in signals.STOPPING if number != signal.SIGHUP or not _is_ignored(number)]
    before = {number: signal.signal(number, stop) for number in heeded}
    try:
        yield
    except Stopped as stopped:
        left = unsettled(watched)
        why = "Stopped watching." if left else "Stopped. Nothing is running, or being billed."
        raise LeftRunning(why, left, 128 + stopped.args[0]) from None
    except HostError as error:
        left = unsettled(watched)
        if not left:
            raise
        raise LeftRunning(str(error), left, StorageError.exit_code) from None
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _is_ignored(number: int) -> bool:
    return signal.getsignal(number) == signal.SIG_IGN


class Follower:
    def __init__(self, receipt: Receipt, labelled: bool) -> None:
        self.receipt, self.host = receipt, named(receipt.host)
        self.label = f"[{receipt.folder.name[:12]}] " if labelled else ""
        self.redactor = Redactor([os.environ])
        self.lines: list[str] = []
        self.state: State | None = None
        self.failing_since: float | None = None

    def say(self, line: str) -> None:
        if log_transport.MARK not in line:
            terminal.say(self.label + self.redactor.text(line))

    def read_log(self) -> None:
        for number, line in enumerate(self.host.log(self.receipt)):
            if number >= len(self.lines):
                self.lines.append(line)
                self.say(line)

    def has_ended(self) -> bool:
        try:
            state = self.host.state(self.receipt)
        except HostError as error:
            if self.failing_since is None:
                self.failing_since = time.monotonic()
                terminal.say(self.redactor.text(f"{self.label}{error}; trying again"), sys.stderr)
            if time.monotonic() - self.failing_since > _OUT_OF_TOUCH_SECONDS:
                raise
            return False
        # Docker's detail counts the seconds, so a running job's is not news.
        is_still_running = self.state is not None and self.state.phase == state.phase == "running"
        if state.is_active and state != self.state and not is_still_running:
            self.say(f"{state.phase}: {state.detail}")
        self.state, self.failing_since = state, None
        if state.phase != "waiting":
            self._try_to_read_log(1 if state.is_active else _LAST_LOG_TRIES)
        return not state.is_active

    def _try_to_read_log(self, tries: int) -> None:
        """A failure loses nothing: the next reading starts from the first line."""
        for _ in range(tries):
            with suppress(HostError):
                self.read_log()
                return

    def settle(self) -> None:
        assert self.state
        retrieve.settle(self.receipt, self.state, self.lines)


def check_reachable(watched: Sequence[Receipt]) -> None:
    """A missing tool or login is said at once; `follow` would take it for a dropped connection."""
    for each in watched:
        named(each.host).state(each)


def follow(watched: Sequence[Receipt]) -> None:
    """Until every job has ended and its results are home. One that cannot be saved does not hold up the others."""
    waiting = [Follower(each, labelled=len(watched) > 1) for each in watched if not each.is_whole]
    pause, failures = 0.2, []
    while True:
        for follower in [each for each in waiting if each.has_ended()]:
            waiting.remove(follower)
            try:
                follower.settle()
            except UserError as error:
                failures.append(str(error))
        if not waiting:
            break
        time.sleep(pause)
        pause = min(_LONGEST_PAUSE, pause * 1.1)
    if failures:
        raise StorageError("\n".join(failures))


def conclude(watched: Sequence[Receipt]) -> int:
    """Where the results are, their comparison, and the worst of the audits' exit codes."""
    folders = [each.folder / each.delivered for each in watched if each.delivered]
    for folder in folders:
        terminal.say(f"Results are in {folder}")
    if len(folders) == len(watched) > 1 and len({each.submission for each in watched}) == 1:
        terminal.say()
        print_comparison(folders, watched[0].folder.parent)
    return max(StorageError.exit_code if each.exit_code is None else each.exit_code for each in watched)

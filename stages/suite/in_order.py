"""Running a suite as plain pytest would: in a fresh interpreter, in pytest's own order, to the process's very end."""

import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection

import pytest

from ..shared.isolate import Child, Link, wait_for_any
from . import schedule
from .messages import Collection, Outcome
from .rounds import Listener, Round
from .session import Reporter, Setup, run_pytest


@dataclass(frozen=True)
class Limit:
    """The session stops after this many `tests`, or with `while_quick`, once the rest is better left to workers.

    With `until_fault`, it also stops after a failure that is not known.
    """

    tests: int | None = None
    while_quick: bool = False
    until_fault: bool = False


def run(setup: Setup, choose_limit: Callable[[Collection], Limit], on_outcome: Callable[[Outcome], None]) -> Round:
    current = Round(on_outcome)
    listener = Listener(current)
    child = Child(_start_interpreter)
    try:
        child.send(setup)
        while not child.ending:
            wait_for_any([child])
            for message in child.messages():
                listener.hear(message)
                if isinstance(message, Collection):
                    child.send(choose_limit(message))
            child.patience = setup.test_timeout if listener.running else None
    finally:
        child.kill()
    listener.end(child.ending)
    if current.collection and not current.was_broken_off and not current.was_cut_short:
        left = [name for name in current.collection.names if name not in current.outcomes]
        if left:
            current.troubles["session"] = f"the suite stopped with {len(left):,} tests not run, first {left[0]}"
    return current


def _start_interpreter(link: Link) -> int:
    command = [sys.executable, "-P", "-m", __name__, str(link.fileno())]
    return subprocess.run(command, pass_fds=[link.fileno()]).returncode


class _Limiter(Reporter):
    def __init__(self, setup: Setup, link: Link) -> None:
        super().__init__(setup, link.send)
        self._link = link
        self._limit = Limit()
        self._tests_run = 0
        self._secs = 0.0

    def on_collected(self, session: pytest.Session, collected: Collection) -> None:
        self._limit = self._link.receive()
        if self._limit.tests == 0:
            self.is_cut_short = True
            raise session.Interrupted("only the collection was to be confirmed")

    def on_finished(self, session: pytest.Session, outcome: Outcome) -> None:
        self._tests_run += 1
        self._secs += outcome.secs
        left = len(session.items) - self._tests_run
        if left <= 0 or session.shouldstop or session.shouldfail:
            return
        is_slow = self._limit.while_quick and schedule.is_worth_sharing(self._secs, self._tests_run, left)
        if self._limit.until_fault and self.setup.is_new_failure(outcome):
            self.is_cut_short = True
            session.shouldstop = "stopped at the first fault"
        elif is_slow or self._tests_run == self._limit.tests:
            self.is_cut_short = True
            session.shouldstop = "the other tests are left to workers"


def _main() -> int:
    number = int(sys.argv[1])
    os.set_inheritable(number, False)
    link = Link(Connection(number))
    setup = link.receive()
    return run_pytest(setup, _Limiter(setup, link))


if __name__ == "__main__":
    sys.exit(_main())

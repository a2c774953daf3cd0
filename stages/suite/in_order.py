"""Running a suite as plain pytest would: in a fresh interpreter, in pytest's own order, to the process's very end."""

import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection

import pytest

from ..shared.isolate import Child, Link, wait_for_any
from .messages import Collection, Outcome
from .rounds import Listener, Round
from .session import Reporter, Setup, run_pytest


@dataclass(frozen=True)
class Limit:
    """The session passes over the tests that are `left_out`.

    It stops once the tests in `until_run` have run, and with `until_fault`, at a failure that is not known. But a
    suite with a hook for the session's end runs whole, since that hook may forgive a failure.
    """

    left_out: frozenset[str] = frozenset()
    until_run: frozenset[str] | None = None
    until_fault: bool = False


def run(
    setup: Setup, limit: Limit, on_collected: Callable[[Collection], None], on_outcome: Callable[[Outcome], None]
) -> Round:
    current = Round(on_outcome)
    listener = Listener(current)
    child = Child(_start_interpreter)
    try:
        child.send((setup, limit))
        while not child.ending:
            wait_for_any([child])
            for message in child.messages():
                listener.hear(message)
                if isinstance(message, Collection):
                    on_collected(message)
            child.patience = setup.test_timeout if listener.running else None
    finally:
        child.kill()
    listener.end(child.ending)
    return current


def _start_interpreter(link: Link) -> int:
    command = [sys.executable, "-P", "-m", __name__, str(link.fileno())]
    return subprocess.run(command, pass_fds=[link.fileno()]).returncode


class _Limiter(Reporter):
    def __init__(self, setup: Setup, limit: Limit, link: Link) -> None:
        super().__init__(setup, link.send)
        self._limit = limit
        self._awaited = set(limit.until_run or ()) - limit.left_out

    def on_collected(self, session: pytest.Session, collected: Collection) -> None:
        tests = zip(collected.names, session.items, strict=True)
        kept = {name: item for name, item in tests if name not in self._limit.left_out}
        session.items[:] = kept.values()
        for name, item in kept.items():
            self.names[id(item)].append(name)
        if collected.end_hooks:
            self._limit = Limit()
        if self._has_seen_enough(collected.uncollected):
            self.is_cut_short = True
            raise session.Interrupted("no test needs to run")

    def on_finished(self, session: pytest.Session, outcome: Outcome) -> None:
        self._awaited.discard(outcome.name)
        is_ending = session.shouldstop or session.shouldfail
        if not is_ending and self._has_seen_enough([outcome]) and any(self.names.values()):
            self.is_cut_short = True
            session.shouldstop = "the other tests need not run"

    def _has_seen_enough(self, outcomes: list[Outcome]) -> bool:
        if self._limit.until_fault and any(map(self.setup.is_new_failure, outcomes)):
            return True
        return self._limit.until_run is not None and not self._awaited


def _main() -> int:
    number = int(sys.argv[1])
    os.set_inheritable(number, False)
    link = Link(Connection(number))
    setup, limit = link.receive()
    return run_pytest(setup, _Limiter(setup, limit, link))


if __name__ == "__main__":
    sys.exit(_main())

"""Worker processes, replaced when a test takes one down."""

from collections import deque
from dataclasses import dataclass, field, replace
from typing import Any

from jobrunner.api import Failed

from ..shared.isolate import Child, Ending, wait_for_any
from . import schedule, worker
from .ledger import Ledger, Outcome


@dataclass
class _Worker:
    child: Child
    assigned: dict[str, None] = field(default_factory=dict)
    running: str | None = None
    has_started_a_test: bool = False


class Pool:
    def __init__(self, session: worker.Session, ledger: Ledger, test_timeout: float | None) -> None:
        self.session, self.ledger, self.test_timeout = session, ledger, test_timeout
        self.strays: set[str] = set()
        self.troubles: list[str] = []
        self._workers: list[_Worker] = []
        self._queue: deque[list[str]] = deque()
        self._collected: tuple[list[str], list[Outcome]] | None = None
        self._unread: list[Any] = []
        self._shared = False

    def collect(self) -> tuple[list[str], list[Outcome]]:
        """The tests, and the files that could not be collected. The worker stays, for `run`."""
        first = self._add_worker()
        while self._collected is None:
            wait_for_any([first.child])
            for message in first.child.messages():
                if message[0] == "collected":
                    self._collected = message[1:]
                else:
                    self._unread.append(message)
            if (ending := first.child.ending) and self._collected is None:
                why = ending.reason or ending.value or "pytest exited"
                hint = "; a plug-in that it needs goes in the install's `requirements`" if "usage" in why else ""
                raise Failed(f"no test was collected: {why}; see stderr{hint}")
        return self._collected

    def run(self, names: list[str], workers: int) -> None:
        """Returns once every one of these tests has an outcome and every worker is gone."""
        self._shared = workers > 1
        self._queue = deque(schedule.batches(names, workers))
        while self._unread:
            self._handle(self._workers[0], self._unread.pop(0))
        while self._queue or self._workers:
            while len(self._workers) < min(workers, len(self._queue)):
                self._add_worker()
            wait_for_any(each.child for each in self._workers)
            for each in list(self._workers):
                for message in each.child.messages():
                    self._handle(each, message)
                if each.child.ending:
                    self._retire(each, each.child.ending)

    def _add_worker(self) -> _Worker:
        self._workers.append(_Worker(Child(lambda link: worker.work(link, self.session))))
        return self._workers[-1]

    def _handle(self, each: _Worker, message: tuple[Any, ...]) -> None:
        match message:
            case ("next",):
                batch = self._queue.popleft() if self._queue else []
                each.assigned |= dict.fromkeys(batch)
                each.child.send((batch, self._shared))
            case ("started", name):
                each.running, each.has_started_a_test, each.child.patience = name, True, self.test_timeout
            case ("finished", outcome, strays):
                self.strays.update(strays)
                self._record(each, outcome)

    def _record(self, each: _Worker, outcome: Outcome) -> None:
        del each.assigned[outcome.name]
        each.running = None
        self.ledger.record(replace(outcome, under_load=self._shared and outcome.failed))

    def _retire(self, each: _Worker, ending: Ending) -> None:
        self._workers.remove(each)
        why = ending.reason or ending.value
        if each.running:
            self._record(
                each, Outcome(each.running, "failed", f"its process ended: {why or 'pytest.exit'}\n\n{ending.trace}")
            )
        elif why and not each.has_started_a_test and (each.assigned or self._queue):
            raise Failed(f"a worker ended before its first test: {why}; see stderr")
        elif ending.value != worker.CUDA_BROKEN and why:
            self.troubles.append(why)
        if each.assigned:
            self._queue.appendleft(list(each.assigned))

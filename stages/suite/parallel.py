"""Sharing tests among forked workers."""

from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from ..shared.isolate import Ending
from ..shared.pool import Order, Pool, Worker
from . import schedule
from .messages import Collection, Finished, Outcome
from .rounds import Listener, Round
from .session import Setup
from .worker import Turn, work

UNSTABLE = "its tests or their ids differ from one process to the next"


@dataclass(frozen=True)
class Assignment:
    """With one worker, the tests run in the order given."""

    names: list[str]
    workers: int


def share(
    setup: Setup,
    assign: Callable[[Collection], Assignment],
    on_outcome: Callable[[Outcome], None],
    is_called_off: Callable[[], bool],
) -> Round:
    """`assign` is called once two workers have found the same tests. Any trouble ends the round."""

    def should_stop(current: Round) -> bool:
        return bool(current.troubles) or is_called_off()

    return _Dispatcher(setup, assign, on_outcome, collectors=2, should_stop=should_stop).run()


def run_in_one_worker(
    setup: Setup, expected: Collection, names: list[str], on_outcome: Callable[[Outcome], None]
) -> Round:
    def assign(collection: Collection) -> Assignment:
        return Assignment(names if collection.digest == expected.digest else [], 1)

    current = _Dispatcher(setup, assign, on_outcome, collectors=1, should_stop=lambda _: False).run()
    if current.collection and current.collection.digest != expected.digest:
        current.add_trouble(UNSTABLE)
    return current


class _Dispatcher:
    """The pool's owner for one round."""

    def __init__(
        self,
        setup: Setup,
        assign: Callable[[Collection], Assignment],
        on_outcome: Callable[[Outcome], None],
        collectors: int,
        should_stop: Callable[[Round], bool],
    ) -> None:
        self._round = Round(on_outcome)
        self._assign = assign
        self._should_stop = should_stop
        self._pool = Pool(partial(work, setup), self, collectors, setup.test_timeout)
        self._listeners: dict[Worker[Turn], Listener] = {}
        self._batches = schedule.Backlog()
        self._reserved: defaultdict[Worker[Turn], deque[str]] = defaultdict(deque)
        self._loose: set[str] = set()
        self._is_assigned = False
        self._cannot_go_on = False

    def run(self) -> Round:
        self._pool.run()
        return self._round

    def next_task(self, worker: Worker[Turn]) -> Turn | Literal[Order.RETIRE] | None:
        if self._cannot_go_on or self._should_stop(self._round):
            return Order.RETIRE
        if worker.is_fresh:
            return self._first_turn(worker)
        if not self._is_assigned:
            return None
        reserved = self._reserved[worker]
        while len(reserved) < 2 and self._batches:
            reserved.extend(self._batches.take())
        if len(reserved) == 1 and (taken := schedule.take_over(self._reserved.values(), self._loose)):
            reserved.append(taken)
        if not reserved:
            return Order.RETIRE
        name = reserved.popleft()
        return Turn(name, reserved[0] if reserved else None, is_under_load=self._pool.size > 1)

    def _first_turn(self, worker: Worker[Turn]) -> Turn | None:
        if self._is_assigned and len(self._batches) <= self._still_collecting():
            return None
        self._listeners[worker] = Listener(self._round)
        return Turn()

    def _still_collecting(self) -> int:
        return sum(listener.collection is None for listener in self._listeners.values())

    def on_message(self, worker: Worker[Turn], message: Any) -> None:
        self._listeners[worker].hear(message)
        if isinstance(message, Finished):
            self._batches.hear(message.outcome.name, message.outcome.secs)
        if not isinstance(message, Collection):
            return
        assert self._round.collection
        if message.digest != self._round.collection.digest:
            self._give_up(UNSTABLE)
        elif not self._is_assigned and not self._cannot_go_on and not self._still_collecting():
            assignment = self._assign(self._round.collection)
            self._batches = schedule.Backlog(schedule.batches(assignment.names, assignment.workers))
            self._loose = schedule.loose(assignment.names, assignment.workers)
            self._pool.size = assignment.workers
            self._is_assigned = True

    def on_done(self, worker: Worker[Turn], task: Turn) -> None:
        """The outcome has come as a message."""

    def on_end(self, worker: Worker[Turn], ending: Ending) -> None:
        listener = self._listeners.pop(worker)
        if listener.tests_run or worker.task:  # a session with no test to run has nothing to judge
            listener.end(ending)
        if worker.task and not listener.was_broken_off:
            self._give_up("a worker ended outside any test")
        reserved = self._reserved.pop(worker, None)
        if reserved:
            self._batches.put_back(list(reserved))

    def _give_up(self, why: str) -> None:
        self._round.add_trouble(why)
        self._cannot_go_on = True

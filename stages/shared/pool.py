"""Forked workers that take tasks one at a time. A death or a hang is blamed on the task held, and costs only that.

A worker's whole life is one function:

    def work(channel):
        set_up()
        for task in channel:
            channel.send(result_of(task))
            if is_cuda_broken():
                channel.retire()
"""

import math
import time
from collections.abc import Callable, Iterator
from enum import Enum
from typing import Any, Generic, Literal, NoReturn, Protocol, TypeVar

from .isolate import Child, Ending, Link, wait_for_any

Task = TypeVar("Task")


class Order(Enum):
    RETIRE = "let this worker finish, and give its place to a fresh one"


class Channel(Generic[Task]):
    """The worker's end. Asking for the next task says that the last one is done."""

    def __init__(self, link: Link) -> None:
        self._link = link

    def __iter__(self) -> Iterator[Task]:
        while True:
            self._link.send(("idle", None))
            task = self._link.receive()
            if task is None:
                return
            yield task

    def send(self, message: Any) -> None:
        """Plain data for the owner. It also resets the stall clock."""
        self._link.send(("message", message))

    def retire(self, value: Any = None) -> NoReturn:
        """Count the task as done and end at once, without unwinding, as if the work had returned `value`."""
        self._link.send(("retiring", None))
        self._link.leave(value)


class Worker(Generic[Task]):
    """One process, as its owner sees it. It is forked when it gets its first task, and is never reused."""

    def __init__(self) -> None:
        self.task: Task | None = None
        self.is_set_up = False
        self.is_retiring = False
        self.child: Child | None = None
        #: The owner may set this. If the worker still holds a task then, it is killed, and ends as `abandoned`.
        self.abandon_at = math.inf

    @property
    def is_fresh(self) -> bool:
        """It has had no task yet, so giving it one costs a fork and a set-up."""
        return self.child is None

    @property
    def is_idle(self) -> bool:
        return self.task is None and not self.is_retiring


class Owner(Protocol[Task]):
    """What decides the work and hears of it. All of it runs in the parent, so any method may add tasks."""

    def next_task(self, worker: Worker[Task]) -> Task | Literal[Order.RETIRE] | None:
        """A picklable task, or None for nothing now: an idle worker asks again whenever something has happened."""

    def on_message(self, worker: Worker[Task], message: Any) -> None:
        """`worker.task` is the task during which it was sent, if any."""

    def on_done(self, worker: Worker[Task], task: Task) -> None:
        """The worker finished this task, and lived."""

    def on_end(self, worker: Worker[Task], ending: Ending) -> None:
        """Called for every process. `worker.task` is the task to blame, if any; it is not tried again.

        Unless `worker.is_set_up`, the process ended before it could begin that task.
        """


class Pool(Generic[Task]):
    """`patience` is how long a worker may stay silent at a task, and `set_up_patience` before its first."""

    def __init__(
        self,
        work: Callable[[Channel[Task]], Any],
        owner: Owner[Task],
        size: int,
        patience: float | None = None,
        set_up_patience: float | None = None,
    ) -> None:
        self.size = size  # the owner may raise it while the pool runs
        self._work = work
        self._owner = owner
        self._patience = patience
        self._set_up_patience = set_up_patience
        self._workers: list[Worker[Task]] = []

    def run(self) -> None:
        """Returns when the owner has nothing for any worker, and every process is gone."""
        try:
            while True:
                self._hand_out_tasks()
                if not self._workers:
                    return
                if all(worker.is_idle for worker in self._workers):
                    for worker in self._workers:
                        self._retire(worker)
                wait_for_any(_child(worker) for worker in self._workers)
                for worker in list(self._workers):
                    self._listen(worker)
        finally:
            for worker in self._workers:
                _child(worker).kill()

    def _hand_out_tasks(self) -> None:
        for worker in [worker for worker in self._workers if worker.is_idle]:
            answer = self._owner.next_task(worker)
            if isinstance(answer, Order):
                self._retire(worker)
            elif answer is not None:
                worker.task = answer
                self._send(worker, answer)
        while len(self._workers) < self.size:
            fresh: Worker[Task] = Worker()
            answer = self._owner.next_task(fresh)
            if answer is None or isinstance(answer, Order):
                return
            fresh.task = answer
            fresh.child = Child(lambda link: self._work(Channel(link)), self._set_up_patience)
            self._workers.append(fresh)

    def _retire(self, worker: Worker[Task]) -> None:
        worker.is_retiring = True
        self._send(worker, None)

    def _send(self, worker: Worker[Task], task: Task | None) -> None:
        _child(worker).patience = self._patience
        _child(worker).send(task)

    def _listen(self, worker: Worker[Task]) -> None:
        child = _child(worker)
        for kind, message in child.messages():
            if kind == "message":
                self._owner.on_message(worker, message)
            elif kind == "retiring":
                worker.is_retiring = True
                self._finish_task(worker)
            elif worker.is_set_up:
                child.patience = None  # waiting for work is no hang
                self._finish_task(worker)
            else:
                worker.is_set_up = True
                self._send(worker, worker.task)
        if worker.task is not None and not child.ending and time.monotonic() > worker.abandon_at:
            child.abandon()
        if child.ending:
            self._workers.remove(worker)
            self._owner.on_end(worker, child.ending)

    def _finish_task(self, worker: Worker[Task]) -> None:
        task, worker.task = worker.task, None
        if task is not None:
            self._owner.on_done(worker, task)


def _child(worker: Worker[Any]) -> Child:
    assert worker.child
    return worker.child

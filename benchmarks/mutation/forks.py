"""Running functions in forks, since a mutant may corrupt memory or hang."""

import multiprocessing
import signal
import traceback
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

Task = TypeVar("Task")


@dataclass(frozen=True)
class Ending:
    """`value` is None if the function raised, died or ran out of time, and `problem` then says which."""

    value: Any
    problem: str


def _serve(function: Callable[[Any], Any], task: Any, limit: int, sender: Connection) -> None:
    signal.alarm(limit)
    try:
        sender.send((function(task), ""))
    except Exception:
        sender.send((None, traceback.format_exc()))


def each(
    function: Callable[[Task], Any], tasks: Iterable[Task], parallel: int = 1, limit: int = 0
) -> Iterator[tuple[Task, Ending]]:
    """Yields each task as it ends. A `limit` of 0 seconds is none."""
    context = multiprocessing.get_context("fork")
    waiting = list(tasks)
    running: dict[Any, tuple[Task, Any]] = {}
    while waiting or running:
        while waiting and len(running) < parallel:
            task = waiting.pop(0)
            receiver, sender = context.Pipe(duplex=False)
            process = context.Process(target=_serve, args=(function, task, limit, sender))
            process.start()
            sender.close()
            running[receiver] = task, process
        ready: Any = wait(list(running))[0]
        task, process = running.pop(ready)
        try:
            value, problem = ready.recv()
        except EOFError:
            value, problem = None, "died"
        ready.close()
        process.join()
        if process.exitcode == -signal.SIGALRM:
            problem = "hung"
        yield task, Ending(value, problem)


def one(function: Callable[[], Any], limit: int = 0) -> Ending:
    ((_, ending),) = each(lambda _: function(), [None], limit=limit)
    return ending

"""Running work in a forked child, so that a crash or a hang costs only that work.

The parent may import torch, so that children need not, but must neither touch CUDA nor run a
tensor operation or autograd: none of those survives a fork.
"""

import gc
import importlib
import multiprocessing
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Any, Literal, NoReturn

from jobrunner.api import Failed
from jobrunner.base import causes, machine, tree

from ..internals.imports import without_collections

_EXIT_SECONDS = 5
_SECONDS_BETWEEN_LOOKS_AT_AN_EXIT = 0.005


def preload(*modules: str) -> None:
    """Import here what every child would. It is then frozen, so their garbage collectors neither scan nor copy it."""
    with without_collections():
        for module in modules:
            importlib.import_module(module)
        gc.freeze()


@dataclass(frozen=True)
class Ending:
    """`value` is what the work returned; `reason` a sentence and `trace` a stack, if it did not."""

    how: Literal["returned", "raised", "died", "stalled", "abandoned"]
    value: Any = None
    reason: str = ""
    trace: str = ""


class Link:
    """The child's end. Send plain data only: a tensor would make the parent run torch."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def send(self, message: Any) -> None:
        """Also resets the stall clock."""
        self._connection.send(("message", message))

    def receive(self) -> Any:
        return self._connection.recv()

    def fileno(self) -> int:
        """For a program that the child starts, to speak in its place through `Link(Connection(number))`."""
        return self._connection.fileno()

    def leave(self, value: Any) -> NoReturn:
        """End the child as if the work had returned this, without unwinding it."""
        _exit(self._connection, Ending("returned", value))


def describe(error: BaseException) -> str:
    """One sentence for an exception, with the remedy if it has a usual cause."""
    if isinstance(error, Failed):
        return str(error)
    text = f"{type(error).__name__}: {error}".strip()
    return causes.explain(text) or " ".join(text.split())[:500].removesuffix(":")


def _child_main(work: Callable[[Link], Any], connection: Connection) -> None:
    tree.adopt_orphans()  # so that killing this child's tree finds them
    try:
        ending = Ending("returned", work(Link(connection)))
    except BaseException as error:
        trace = "" if isinstance(error, Failed) else traceback.format_exc()
        sys.stderr.write(trace)
        ending = Ending("raised", reason=describe(error), trace=trace)
    _exit(connection, ending)


def _exit(connection: Connection, ending: Ending) -> NoReturn:
    try:
        connection.send(("end", ending))
        sys.stdout.flush()
        sys.stderr.flush()
    except Exception:
        traceback.print_exc()
    finally:
        tree.send(tree.descendants(os.getpid()), signal.SIGKILL)
        os._exit(0)  # exit handlers of CUDA and of compile pools can hang


class Child:
    """Starts `work(link)` at once. `patience` is how long it may stay silent, and can be changed as it goes."""

    def __init__(self, work: Callable[[Link], Any], patience: float | None = None) -> None:
        self.patience = patience
        self.ending: Ending | None = None
        self.connection, theirs = multiprocessing.Pipe()
        self._oom_kills = machine.oom_kills()
        self._process = multiprocessing.get_context("fork").Process(target=_child_main, args=(work, theirs))
        self._process.start()
        theirs.close()
        self._last_heard = time.monotonic()
        #: What it said as it began to exit. Giving back a CUDA context takes a while, and others must not wait for it.
        self.last_words: Ending | None = None

    @property
    def pid(self) -> int:
        assert self._process.pid
        return self._process.pid

    def send(self, message: Any) -> None:
        self._last_heard = time.monotonic()
        with suppress(OSError):  # `messages` reports a child that has died
            self.connection.send(message)

    def messages(self) -> list[Any]:
        """What has arrived, without waiting. Sets `ending` once the child is gone."""
        found: list[Any] = []
        if self.ending:
            return found
        alive = self._process.is_alive()  # asked first, so that whatever it sent before it died is read below
        with suppress(EOFError, OSError):
            while not self.last_words and self.connection.poll():
                kind, body = self.connection.recv()
                self._last_heard = time.monotonic()
                if kind == "end":
                    self.last_words = body
                else:
                    found.append(body)
        if self.last_words:
            if not alive or time.monotonic() - self._last_heard > _EXIT_SECONDS:
                self._finish(self.last_words)
        elif not alive:
            self._finish(Ending("died", reason=self._cause_of_death()))
        elif self.patience and time.monotonic() - self._last_heard > self.patience:
            self._finish(Ending("stalled", reason=f"hung: no progress for {self.patience:g}s", trace=self._stacks()))
        return found

    def _cause_of_death(self) -> str:
        code = self._process.exitcode or 0
        if code >= 0:
            return f"the process exited with code {code}"
        return causes.explain_signal(-code, oom_killed=machine.oom_kills() > self._oom_kills)

    def _stacks(self) -> str:
        dump = os.environ.get("JOBRUNNER_STACKS")  # only a stage's processes are set up to write theirs
        return tree.stacks([self.pid, *tree.descendants(self.pid)], dump) if dump else ""

    def kill(self) -> None:
        if self._process.is_alive():
            tree.send([*tree.descendants(self.pid), self.pid], signal.SIGKILL)
        self._process.join()
        self.connection.close()

    def abandon(self) -> None:
        self._finish(self.last_words or Ending("abandoned", reason="it was no longer waited for"))

    def _finish(self, ending: Ending) -> None:
        self.kill()
        self.ending = ending


def wait_for_any(children: Iterable[Child]) -> None:
    """Returns when one has something to say, and often enough to notice a stall."""
    living = [child for child in children if not child.ending]
    talking = [child.connection for child in living if not child.last_words]
    wait(talking, timeout=0.2 if len(talking) == len(living) else _SECONDS_BETWEEN_LOOKS_AT_AN_EXIT)


def run_isolated(
    work: Callable[[Link], Any], on_message: Callable[[Any], None] = lambda _: None, patience: float | None = None
) -> Ending:
    child = Child(work, patience)
    try:
        while not child.ending:
            wait_for_any([child])
            for message in child.messages():
                on_message(message)
    finally:
        child.kill()
    return child.ending

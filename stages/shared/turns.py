"""Children that start up side by side, and then work only when the stage gives them a turn."""

import fcntl
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from .isolate import Child, Link, wait_for_any

# Which byte of the lock file guards which direction.
_SENDING, _RECEIVING = 0, 1


class TurnHandle(ABC):
    """The stage's end of one child. The child waits for its turn with `link.receive()`."""

    def __init__(self, work: Callable[[Link], Any]) -> None:
        self.child = Child(work, self.patience())

    @abstractmethod
    def patience(self) -> float:
        """How long the child may stay silent, given what it is doing now."""

    @abstractmethod
    def is_waiting(self) -> bool:
        """Whether the child has said that it waits for a turn."""

    @abstractmethod
    def absorb(self, message: Any) -> None:
        """Take in one message from the child."""

    @abstractmethod
    def report(self) -> None:
        """Called after each look at a busy child. Once `child.ending` is set, this is the last call."""

    def is_busy(self) -> bool:
        return not self.child.ending and not self.is_waiting()

    def give_turn(self, order: Any) -> None:
        self.child.patience = self.patience()
        self.child.send(order)

    def listen(self) -> None:
        for message in self.child.messages():
            self.absorb(message)
        self.child.patience = self.patience()
        self.report()

    def close(self) -> None:
        self.child.kill()


def wait(handles: Sequence[TurnHandle]) -> None:
    """Returns when each child has ended or waits for a turn."""
    while busy := [handle for handle in handles if handle.is_busy()]:
        wait_for_any(handle.child for handle in busy)
        for handle in busy:
            handle.listen()


class SharedLink:
    """One link for all the processes that a child forks. Make it before they are forked.

    A long message is written in several parts, so without a lock the messages of two processes interleave.
    The lock is on a file, because the kernel releases that kind when its holder dies.
    """

    def __init__(self, link: Link) -> None:
        self._link = link
        self._lock_file = tempfile.TemporaryFile()  # noqa: SIM115

    @contextmanager
    def _locked(self, byte: int) -> Iterator[None]:
        fcntl.lockf(self._lock_file, fcntl.LOCK_EX, 1, byte)
        try:
            yield
        finally:
            fcntl.lockf(self._lock_file, fcntl.LOCK_UN, 1, byte)

    def send(self, message: Any) -> None:
        with self._locked(_SENDING):
            self._link.send(message)

    def receive(self) -> Any:
        """Each message goes to one of the processes."""
        with self._locked(_RECEIVING):
            return self._link.receive()

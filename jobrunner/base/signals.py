"""Turning a request to stop into a flag, so that results are saved first."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

STOPPING = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


@dataclass
class Interruption:
    number: int | None = None


@contextmanager
def deferred() -> Iterator[Interruption]:
    interruption = Interruption()

    def note(number: int, _frame: object) -> None:
        interruption.number = interruption.number or number

    under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    before = {number: signal.signal(number, note) for number in STOPPING if number != signal.SIGHUP or not under_nohup}
    try:
        yield interruption
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)

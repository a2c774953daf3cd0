"""A process of the user's command: stopping inside a recorded call when the scan asks, and saying how it ended."""

import atexit
import fcntl
import os
import sys
import threading
from contextlib import suppress
from typing import NoReturn

from .gate import Gate
from .journal import Journal


class Stopped(SystemExit):
    """No `except Exception` catches it. `finally` and `atexit` run, and the exit code keeps `&&` from going on."""


class Brake:
    def __init__(self, gate: Gate, journal: Journal) -> None:
        self._gate, self._journal = gate, journal
        self._begin()
        os.register_at_fork(after_in_child=self._begin)
        atexit.register(self._end)  # before any of the script's, and so it runs after them
        exit_at_once = os._exit

        def _exit(status: int) -> NoReturn:  # how a forked child ends
            self._end()
            exit_at_once(status)

        os._exit = _exit

    def _begin(self) -> None:
        self._has_called = self._was_stopped = False
        self._siblings: int | None = None
        with suppress(OSError):
            self._journal.write("watched")

    def stop_if_asked(self, *, is_between_calls: bool) -> None:
        import multiprocessing  # torch has; most Pythons that a command starts never get here

        if multiprocessing.current_process().daemon:
            return  # its parent ends it, and might hang or be interrupted if it left
        if not self._has_called:
            self._note_first_call()
        main = threading.main_thread()
        is_main = threading.current_thread() is main
        if not self._gate.is_holding("best" if is_main and is_between_calls and not self._was_stopped else "other"):
            return
        if is_main:
            is_cleaning_up = _is_handling_the_stop() or not main.is_alive()
        else:
            is_cleaning_up = self._was_stopped and main.is_alive()
        if is_cleaning_up or not self._gate.must_stop():
            return
        if is_main and self._was_stopped:  # it has caught the stop and gone on, and would do so again
            with suppress(OSError, ValueError):
                sys.stdout.flush()
            os._exit(1)
        self._was_stopped |= is_main
        raise Stopped("jobrunner scan stopped this script inside a recorded call, as it was asked to")

    def _note_first_call(self) -> None:
        self._has_called = True
        with suppress(OSError):
            self._journal.write("began")
            self._siblings = os.open(self._gate.folder / f"children-of-{os.getppid()}", os.O_RDWR | os.O_CREAT)
            fcntl.lockf(self._siblings, fcntl.LOCK_SH)

    def _end(self) -> None:
        with suppress(OSError):
            if self._has_called:
                self._journal.write("ended")
            if self._was_stopped and self._siblings is not None:
                # A launcher such as torchrun kills all ranks when one exits, and another may still be saving.
                for step in (fcntl.LOCK_UN, fcntl.LOCK_EX, fcntl.LOCK_UN):
                    fcntl.lockf(self._siblings, step)


def _is_handling_the_stop() -> bool:
    error = sys.exception()
    while error and not isinstance(error, Stopped):
        error = error.__context__
    return error is not None

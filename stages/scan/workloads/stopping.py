"""Choosing the moment at which a command is stopped: when it waits inside recorded calls, and is writing no file."""

import time

from ..recording.gate import Gate
from ..recording.journal import Journal
from .activity import Activity

# The best stop finds the main thread of every process at a call. After this long a lesser one will do.
_PATIENCE_SECONDS = 10
# Those that have arrived then go on for a while, as another rank may be waiting for them.
_GATHERING_SECONDS = 1


class Stopper:
    def __init__(self, gate: Gate, journal: Journal, activity: Activity) -> None:
        self._gate, self._journal, self._activity = gate, journal, activity
        self.stopped: set[int] = set()
        self._seconds_tried = self._seconds_held = 0.0
        self._last_step: float | None = None

    def step(self) -> None:
        now = time.monotonic()
        elapsed, self._last_step = now - (self._last_step or now), now
        waiting = self._gate.waiting()
        self._activity.look()  # only now: a call that waits can open no file afterwards
        self._seconds_held = self._seconds_held + elapsed if waiting else 0
        is_saving = self._activity.is_saving
        if waiting and (is_saving or self._seconds_held > _GATHERING_SECONDS + elapsed):
            self._gate.hold()  # nothing until the next step, or a save with many calls would crawl
            for ticket in waiting:
                self._gate.let_go_on(ticket)
            self._seconds_held = 0
            return
        self._seconds_tried += 0 if is_saving else elapsed
        is_impatient = self._seconds_tried > _PATIENCE_SECONDS
        missing = (self._journal.unended & set(self._activity.pids)) - self.stopped - set(waiting.values())
        if waiting and (is_impatient or not missing):
            self._gate.hold("best")
            for ticket in waiting:
                self._gate.tell_to_stop(ticket)
            self.stopped.update(waiting.values())
            self._seconds_tried = self._seconds_held = 0
        elif is_impatient:
            self._gate.hold("best", "other")
        else:
            self._gate.hold("best")

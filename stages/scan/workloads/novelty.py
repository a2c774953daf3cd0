"""Telling when a workload has stopped showing anything new."""

import time

from ..recording.journal import Journal

# Silence alone may be a download or a compilation, so there must also have been this many calls of known kinds.
_REPEATED_CALLS = 100


class Novelty:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._findings = 0
        self._since = time.monotonic()
        self._calls_before = 0

    def quiet_seconds(self) -> float:
        """Since the last new thing. It is 0 until the first."""
        journal = self._journal
        journal.catch_up()
        findings = journal.new_calls + len(journal.kernels) + sum(map(journal.is_news, journal.targets))
        if findings != self._findings:
            self._findings, self._since, self._calls_before = findings, time.monotonic(), journal.all_calls
        return time.monotonic() - self._since if findings else 0

    def has_repeated_for(self, seconds: float) -> bool:
        return self.quiet_seconds() > seconds and self._journal.all_calls - self._calls_before >= _REPEATED_CALLS

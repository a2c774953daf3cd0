"""Saying which records of earlier runs a run keeps, since its verdict rests on them too."""

from collections.abc import Sequence
from pathlib import Path

from ..records.results import Results
from ..report import facts, terminal
from .observer import Observer


class SayWhatIsKept(Observer):
    def job_started(self, results: Results, folder: Path, names: Sequence[str]) -> None:
        kept = [
            [name, record.status, f"from {facts.date(record.started)}" + (", and stale" if record.stale else "")]
            for name, record in results.stages.items()
            if name not in names and record.started is not None
        ]
        if kept:
            terminal.say("Kept from earlier runs, and not run again:")
            terminal.table(kept)

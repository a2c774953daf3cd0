"""The reports that a run leaves: report.html beside its results, and its summary on a GitHub Actions page."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ..base.text import one_line
from ..records.results import Results
from ..records.store import write_atomically
from ..report import document, terminal
from .runner import Observer

FILE_NAME = "report.html"


class LeaveReport(Observer):
    def job_started(self, results: Results, folder: Path, names: Sequence[str]) -> None:
        with suppress(OSError):  # if this run is killed, the last one's verdict must not stand for it
            (folder / FILE_NAME).unlink()

    def job_ended(self, results: Results, folder: Path) -> None:
        try:
            from ..report.html import run

            write_atomically(folder / FILE_NAME, run.render(results, folder).encode())
            terminal.say(f"Report:  {terminal.short(folder / FILE_NAME)}")
        except Exception as error:  # the results are saved, and no fault here may change the job's outcome
            terminal.say(one_line(f"{FILE_NAME} was not written: {type(error).__name__}: {error}"), sys.stderr)
        document.add_to_step_summary(lambda: _as_markdown(results))


def _as_markdown(results: Results) -> str:
    from ..report import markdown  # only under GitHub Actions, so not at every run's start

    return markdown.of_run(results)

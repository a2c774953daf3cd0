"""The reports that a run leaves: report.html beside its results, and its summary on a GitHub Actions page."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from ..records import reading
from ..records.results import Results
from ..report import output
from ..report.documents import run
from ..report.documents.place import Place
from ..report.render import html, markdown
from .runner import Observer


class LeaveReport(Observer):
    def job_started(self, results: Results, folder: Path, names: Sequence[str]) -> None:
        with suppress(OSError):  # if this run is killed, the last one's verdict must not stand for it
            (folder / output.REPORT).unlink()

    def job_ended(self, results: Results, folder: Path) -> None:
        document = partial(run.document, results, Place(folder / reading.FILE_NAME))
        output.leave_page(folder / output.REPORT, "Report: ", lambda: html.render(document()))
        output.add_to_step_summary(lambda: markdown.render(document()))

"""Comparing runs that are on disk, and the comparison that closes an audit of several revisions."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ..base.errors import UserError
from ..compare import Series, compare_all, rules
from ..compare.model import FAILING_EFFECTS
from ..compare.reach import ran
from ..compare.series import labelled
from ..records import reading
from . import output, terminal
from .documents import comparison
from .render import html, markdown, text

PAGE_NAME = "comparison.html"
_ROWS_ON_A_PAGE = 200


def read_series(paths: Sequence[Path], assignments: Sequence[str] = (), *, fail_on_change: bool = False) -> Series:
    """`assignments` are those of `compare --set`."""
    every = [reading.read_whole(path) for path in paths]
    for assignment in assignments:
        rules.apply(assignment, every)
    series = compare_all(labelled(every, paths), fail_on_change=fail_on_change)
    for path, each in zip(paths[1:], series.against_base, strict=True):
        stages = each.new.results.stages
        shared = any(ran(record) and ran(stages.get(name)) for name, record in every[0].stages.items())
        if not shared and not each.having(*FAILING_EFFECTS):
            raise UserError(f"{paths[0]} and {path} have no stage that ran in both, so there is nothing to compare")
    return series


def print_comparison(folders: Sequence[Path], page_folder: Path | None = None) -> int:
    """Also leaves the page in `page_folder`. Returns the exit code of `compare`, and raises no UserError."""
    if page_folder:
        with suppress(OSError):  # an earlier comparison must not stand for this one
            (page_folder / PAGE_NAME).unlink()
    try:
        series = read_series(folders)
    except UserError as error:
        terminal.say(str(error), sys.stderr)
        return error.exit_code
    document = comparison.document(series, {})
    terminal.write(text.opening(document, terminal.screen()))
    output.add_to_step_summary(lambda: markdown.render(document))
    if page_folder:
        path = page_folder / PAGE_NAME
        output.leave_page(path, "Comparison:", lambda: page(series, folders, path))
    return int(not series.passes)


def page(series: Series, paths: Sequence[Path], destination: Path | None) -> str:
    """`paths` are those of the runs' results."""
    files = {run.label: reading.results_path(path) for run, path in zip(series.runs, paths, strict=True)}
    return html.render(comparison.document(series, output.report_addresses(files, destination), _ROWS_ON_A_PAGE))

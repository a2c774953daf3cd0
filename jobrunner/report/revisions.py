"""Comparing runs that are on disk, and the comparison that closes an audit of several revisions."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ..base.errors import UserError
from ..base.text import one_line
from ..compare import Series, compare_all, rules
from ..compare.model import FAILING_EFFECTS
from ..compare.reach import ran
from ..compare.series import labelled
from ..records import reading
from ..records.store import write_atomically
from . import compared, document, markdown, terminal
from .html import comparison as page

PAGE_NAME = "comparison.html"


def read_series(paths: Sequence[Path], assignments: Sequence[str] = (), *, fail_on_change: bool = False) -> Series:
    """`assignments` are those of `compare --set`."""
    every = [reading.read_whole(path) for path in paths]
    for assignment in assignments:
        rules.apply(assignment, every)
    series = compare_all(labelled(every, paths), fail_on_change=fail_on_change)
    for path, comparison in zip(paths[1:], series.against_base, strict=True):
        stages = comparison.new.results.stages
        shared = any(ran(record) and ran(stages.get(name)) for name, record in every[0].stages.items())
        if not shared and not comparison.having(*FAILING_EFFECTS):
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
    compared.print_table(series)
    document.add_to_step_summary(lambda: markdown.of_series(series))
    if page_folder:
        _leave_page(series, page_folder / PAGE_NAME)
    return int(not series.passes)


def _leave_page(series: Series, path: Path) -> None:
    try:
        write_atomically(path, page.render(series).encode())
        terminal.say(f"Comparison: {terminal.short(path)}")
    except Exception as error:  # the results are saved, and no fault here may change the audit's outcome
        terminal.say(one_line(f"{PAGE_NAME} was not written: {type(error).__name__}: {error}"), sys.stderr)

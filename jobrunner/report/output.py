"""Writing a whole document: to stdout, to the file of `-o`, or to the step's page of GitHub Actions."""

import os
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from urllib.parse import quote

from ..base.errors import UserError
from ..base.text import one_line
from ..records import reading
from ..records.store import write_atomically
from . import terminal

#: A run's own page, beside its results.
REPORT = "report.html"
_STDOUT = 1
_FORMATS = {".html": "html", ".htm": "html", ".md": "markdown", ".xml": "junit", ".json": "json"}
_STEP_SUMMARY_BYTES = 1 << 20  # GitHub drops a step's whole summary if it is larger


def chosen_format(given: str | None, path: Path | None, offered: Collection[str], default: str) -> str:
    """Without --format, the file's ending decides."""
    by_ending = _FORMATS.get(path.suffix.lower()) if path else None
    return given or (by_ending if by_ending in offered else None) or default


def refuse_to_overwrite(path: Path | None, inputs: Iterable[Path]) -> None:
    if path and os.path.exists(path) and any(os.path.exists(each) and path.samefile(each) for each in inputs):
        raise UserError(f"-o {path}: that is a results file which this command reads; choose another name")


def emit(text: str, path: Path | None = None) -> None:
    """In UTF-8 whatever the locale, as the document declares. A full disk is an error; `| head` is not."""
    try:
        if path and not path.parent.exists():
            path.parent.mkdir(parents=True)
        with open(path or _STDOUT, "wb", closefd=bool(path)) as file:
            file.write(_encoded(text))
    except BrokenPipeError:
        pass
    except OSError as error:
        raise UserError(f"cannot write to {path or 'stdout'}: {error.strerror}") from None


def leave_page(path: Path, label: str, render: Callable[[], str]) -> None:
    """The results are saved by now, so no fault here may change the outcome."""
    try:
        write_atomically(path, render().encode())
        terminal.say(f"{label} {terminal.short(path)}")
    except Exception as error:
        terminal.say(one_line(f"{path.name} was not written: {type(error).__name__}: {error}"), sys.stderr)


def report_addresses(results_files: Mapping[str, Path], page: Path | None) -> dict[str, str]:
    """Links from this page to those of the runs, by the same keys. A run that left none has no link."""
    start = page.absolute().parent if page else Path.cwd()
    reports = {key: path.with_name(REPORT) for key, path in results_files.items() if path.name == reading.FILE_NAME}
    return {key: quote(os.fsencode(os.path.relpath(path, start))) for key, path in reports.items() if path.is_file()}


def add_to_step_summary(markdown: Callable[[], str]) -> None:
    """Does nothing outside GitHub Actions. The summary is an extra, so a failure only warns."""
    path = os.environ.get("GITHUB_STEP_SUMMARY")
    if not path:
        return
    try:
        content = _encoded(f"\n{markdown()}\n")
        with open(path, "ab") as file:
            if file.tell() + len(content) <= _STEP_SUMMARY_BYTES:
                file.write(content)
            else:
                terminal.say("the step's summary is full, so this report is not on its page", sys.stderr)
    except Exception as error:
        terminal.say(one_line(f"the step's summary was not written: {type(error).__name__}: {error}"), sys.stderr)


def _encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")

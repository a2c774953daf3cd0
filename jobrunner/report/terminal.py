"""Writing to a terminal or a pipe that may close at any time."""

import os
import shutil
import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

from ..base.text import inert

_COLOURS = {
    **dict.fromkeys(("ok", "holds", "fixed", "better", "reproduced"), "32"),
    **dict.fromkeys(("failed", "crashed", "timeout", "fails", "regression", "not reproduced"), "1;31"),
    **dict.fromkeys(("wrong result:", "crash:", "broken contract:"), "1;31"),
    **dict.fromkeys(("incomplete", "interrupted", "blocked", "known", "running", "stale", "changed"), "33"),
    **dict.fromkeys(("skipped", "pending", "untested", "unjudged"), "2"),
}
_WIDEST_COLUMN = 70
_NARROWEST_WRAP = 25


def write(text: str, stream: TextIO | None = None) -> None:
    """Text that is already safe. A reader that has gone away must not end the job."""
    stream = stream or sys.stdout
    try:
        stream.write(text)
        stream.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def say(text: str = "", stream: TextIO | None = None) -> None:
    write(inert(text) + "\n", stream)


def short(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def is_interactive() -> bool:
    return sys.stdout.isatty() and os.environ.get("TERM") != "dumb"


def paint(word: str) -> str:
    """A status or verdict, with any padding, in its colour."""
    colour = _COLOURS.get(word.strip())
    if not colour or not is_interactive() or os.environ.get("NO_COLOR"):
        return word
    return f"\x1b[{colour}m{word}\x1b[0m"


def table(rows: Sequence[Sequence[str]], indent: str = "  ") -> None:
    """Aligned columns. In a terminal the last one wraps under itself."""
    cells = [[" ".join(inert(cell).split()) for cell in row] for row in rows]
    widths = [min(_WIDEST_COLUMN, max(map(len, column))) for column in zip(*cells, strict=True)][:-1]
    margin = len(indent) + sum(widths) + 2 * len(widths)
    room = shutil.get_terminal_size().columns - margin if is_interactive() else 0
    for *first, last in cells:
        start = "".join(f"{paint(cell.ljust(width))}  " for cell, width in zip(first, widths, strict=True))
        lines = textwrap.wrap(last, room, break_on_hyphens=False) if room >= _NARROWEST_WRAP else [last]
        write((indent + start + f"\n{' ' * margin}".join(lines)).rstrip() + "\n")

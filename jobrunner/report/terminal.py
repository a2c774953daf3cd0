"""Writing to a terminal or a pipe that may close at any time."""

import os
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from ..base.text import inert
from .blocks import Span, Text, plain, spans, status

_COLOURS = {"good": "32", "bad": "1;31", "warn": "33"}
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


@dataclass(frozen=True)
class Screen:
    """Without `columns` it is a pipe or a file, and nothing is wrapped."""

    columns: int = 0
    has_colour: bool = False

    def paint(self, span: Span) -> str:
        colour = _COLOURS.get(span.tone)
        return f"\x1b[{colour}m{span.text}\x1b[0m" if colour and self.has_colour else span.text

    def table(self, rows: Sequence[Sequence[Text]], indent: str, hanging: int = 0) -> Iterator[str]:
        """Aligned columns. The last one wraps under itself, further in by `hanging`."""
        cells = [[_words(cell) for cell in row] for row in rows]
        lengths = [[len(plain(cell)) for cell in row] for row in cells]
        widths = [min(_WIDEST_COLUMN, max(column)) for column in zip(*lengths, strict=True)][:-1]
        margin = len(indent) + sum(widths) + 2 * len(widths)
        for *first, last in cells:
            start = "".join(
                "".join(map(self.paint, cell)) + " " * (width - len(plain(cell))) + "  "
                for cell, width in zip(first, widths, strict=True)
            )
            line, *rest = self._wrapped(last, self.columns - margin, hanging)
            yield (indent + start + line).rstrip()
            yield from (" " * (margin + hanging) + each for each in rest)

    def _wrapped(self, words: Sequence[Span], room: int, hanging: int) -> list[str]:
        lines, used = [""], 0
        for word, before in zip(words, [Span(""), *words], strict=False):
            if room >= _NARROWEST_WRAP and before.text == " " and used + len(word.text) > room:
                lines[-1], used = lines[-1].rstrip(), hanging
                lines.append("")
            lines[-1] += self.paint(word)
            used += len(word.text)
        return lines


def _words(text: Text) -> list[Span]:
    """Safe words, and the single spaces between them. A command is one word."""
    words: list[Span] = []
    for span in spans(text):
        safe = inert(span.text)
        if span.style == "command":
            words.append(Span(safe.replace("\n", " ")))
            continue
        for word in re.findall(r"\S+|\s+", safe):
            if not word.isspace():
                words.append(Span(word, tone=span.tone))
            elif words and words[-1].text != " ":
                words.append(Span(" "))
    return words


def screen() -> Screen:
    if not is_interactive():
        return Screen()
    return Screen(shutil.get_terminal_size().columns, has_colour=not os.environ.get("NO_COLOR"))


def paint(word: str) -> str:
    """A status or verdict in its colour."""
    return screen().paint(status(word))


def table(rows: Sequence[Sequence[str]], indent: str = "  ") -> None:
    """A cell that is a status has its colour."""
    lines = screen().table([list(map(status, row)) for row in rows], indent)
    write("".join(f"{line}\n" for line in lines))

"""Where a run's results lie, and how a document names that."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from ...records import reading
from ..blocks import Span, Text


@dataclass(frozen=True)
class Place:
    """`file` is the results file. A document that `travels` names no path of this machine, and works when moved."""

    file: Path | None = None
    travels: bool = True

    @property
    def folder(self) -> Path | None:
        return self.file.parent if self.file else None

    @property
    def argument(self) -> str:
        """The RESULTS of a command."""
        if self.travels or self.file is None:
            return "."
        return str(self.file.parent if self.file.name == reading.FILE_NAME else self.file)

    def path(self, name: str) -> str:
        return name if self.travels or self.folder is None else str(self.folder / name)

    def command(self, *words: str) -> Text:
        return [Span(shlex.join(words), "command"), Span(" in the results folder", "muted") if self.travels else ""]

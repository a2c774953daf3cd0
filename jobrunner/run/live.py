"""Progress while a job runs: one redrawn line in a terminal, plain lines in a pipe."""

import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..base import text
from ..records.results import Record, Results
from ..report import printing, terminal
from .runner import Observer

_PIPE_SECONDS = 15
_SPINNER = "|/-\\"
_CLEAR_LINE = "\r\x1b[2K"


class Live(Observer):
    def __init__(self) -> None:
        self.interactive = terminal.is_interactive()
        self.positions: dict[str, str] = {}
        self.began = self.last_line = 0.0
        self.notices: set[str] = set()

    def job_started(self, results: Results, folder: Path, names: Sequence[str]) -> None:
        self.positions = {name: f"[{index}/{len(names)}] {name}" for index, name in enumerate(names, 1)}

    def _position(self, name: str) -> str:
        """A stage that went stale during the run was not planned, and has no number."""
        return self.positions.get(name, name)

    def stage_started(self, name: str, record: Record) -> None:
        self.began = self.last_line = time.monotonic()
        self.notices.clear()
        if not self.interactive:
            attempt = f" (attempt {record.attempt})" if record.attempt > 1 else ""
            terminal.say(f"{self._position(name)}: started{attempt}")

    def stage_progressed(self, name: str, figures: dict[str, Any]) -> None:
        now, figures = time.monotonic(), dict(figures)
        if notice := figures.pop("notice", None):
            self._show_once(name, str(notice))
        line = f"{self._position(name)}: {text.duration(round(now - self.began))}  {text.figures(figures)}".rstrip()
        if self.interactive:
            line = text.one_line(f"{_SPINNER[int(now * 8) % 4]} {line}", shutil.get_terminal_size().columns - 1)
            terminal.write(_CLEAR_LINE + line)
        elif now - self.last_line > _PIPE_SECONDS:
            self.last_line = now
            terminal.say(line)

    def _show_once(self, name: str, notice: str) -> None:
        """On lines of its own, which are neither cut nor redrawn, so that a command in it can be copied."""
        if notice not in self.notices:
            self.notices.add(notice)
            terminal.write(_CLEAR_LINE if self.interactive else "")
            terminal.say(f"{self._position(name)}: {notice}")

    def stage_ended(self, name: str, record: Record) -> None:
        took = "" if record.secs is None else f" in {text.duration(record.secs)}"
        start = _CLEAR_LINE if self.interactive else ""
        terminal.write(f"{start}{self._position(name)}: {terminal.paint(record.status)}{took}\n")

    def job_ended(self, results: Results, folder: Path) -> None:
        terminal.say()
        printing.print_ending(results, terminal.short(folder / "results.json"))

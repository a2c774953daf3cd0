"""What one round of testing showed, gathered from the messages and the endings of its pytest processes."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pytest

from jobrunner.base import causes

from ..shared.isolate import Ending
from .messages import Collection, Finished, Outcome, StackFile, Started, Tally, Trouble

_STACK_CHARS = 3000


@dataclass
class Round:
    """`troubles` gives each failing check's detail.

    `crash` is the last test that took its process down. `was_cut_short` means that the stage stopped the session.
    """

    on_outcome: Callable[[Outcome], None]
    collection: Collection | None = None
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    troubles: dict[str, str] = field(default_factory=dict)
    strays: set[str] = field(default_factory=set)
    crash: Outcome | None = None
    was_cut_short: bool = False
    exit_status: int | None = None

    def record(self, outcome: Outcome) -> None:
        self.outcomes[outcome.name] = outcome
        if outcome.kind:
            self.crash = outcome
        self.on_outcome(outcome)

    def add_trouble(self, detail: str, check: str = "session") -> None:
        self.troubles.setdefault(check, detail)


class Listener:
    """Follows one pytest process on behalf of its round."""

    def __init__(self, current: Round) -> None:
        self.round = current
        self.collection: Collection | None = None
        self.running: str | None = None
        self.tests_run = 0
        self.was_broken_off = False
        self._tally: Tally | None = None
        self._stack_file: Path | None = None

    def hear(self, message: Any) -> None:
        match message:
            case Collection():
                self.collection = message
                self.round.collection = self.round.collection or message
            case StackFile():
                self._stack_file = message.path
            case Started():
                self.running = message.name
                self.tests_run += 1
            case Finished():
                self.running = None
                self.was_broken_off |= message.outcome.kind is not None
                self.round.strays.update(message.strays)
                self.round.record(message.outcome)
            case Trouble():
                self.round.add_trouble(message.detail, message.check)
            case Tally():
                self._tally = message
                self.round.was_cut_short = message.is_cut_short

    def end(self, ending: Ending) -> None:
        """`ending.value` is pytest's exit status, if it has one."""
        stack = self._stack_file.read_text(errors="replace") if self._stack_file else ""
        sys.stderr.write(stack)
        if self.running:
            message = f"its process ended: {describe(ending)}\n\n{(ending.trace or stack)[:_STACK_CHARS]}".strip()
            is_hung = ending.how == "stalled"
            self.round.record(Outcome(self.running, "failed", message, kind="hung" if is_hung else "crashed"))
            self.was_broken_off = True
        self.round.exit_status = ending.value
        if self.collection is None:
            self.round.add_trouble(describe(ending))
        elif not self.was_broken_off and not self._is_explained_by_tests(ending.value):
            hooks = ", ".join(self.collection.loop_hooks + self.collection.end_hooks)
            hint = f" (these have a say: {hooks})" if hooks else ""
            self.round.add_trouble(f"{describe(ending)}, for a reason other than a failing test{hint}; see its output")

    def _is_explained_by_tests(self, status: int | None) -> bool:
        if status == 0:
            return True
        return self._tally is not None and status == self._tally.expected_exit and not self._tally.has_other_failures


def describe(ending: Ending) -> str:
    if ending.how != "returned":
        return ending.reason
    if ending.value < 0:
        return causes.explain_signal(-ending.value)
    meanings = {int(code): code.name.lower().replace("_", " ") for code in pytest.ExitCode if code > 1}
    meaning = f" ({meanings[ending.value]})" if ending.value in meanings else ""
    return f"pytest ended with exit code {ending.value}{meaning}"

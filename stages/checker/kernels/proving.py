"""Giving each fault a reproducer, and seeing in a new process that the fault is there."""

import runpy
import sys
import tempfile
from collections.abc import Callable, Generator
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from typing import Any

from ..allowance import EXPLAINING
from ..investigation import Reply, Task
from ..results import Fault, Reproducer
from .causes import Cause, is_same
from .evidence import CaseResult
from .outline import Outline
from .point import HUGE_FAMILIES, Case
from .record import Entry


@dataclass(frozen=True)
class Write:
    """A request for the reproducer of a failure."""

    failure: CaseResult
    title: str
    keeps_given: bool


@dataclass(eq=False)
class Suspect:
    """`remark` says why the fault has no reproducer, and `doubt` why it does not count."""

    cause: Cause
    fault: Fault
    was_seen_again: bool = False
    remark: str = ""
    doubt: str = ""
    failures_released: int = 0

    @property
    def case(self) -> Case:
        assert self.cause.smallest.origin
        return self.cause.smallest.origin


def add_reproducers(suspects: list[Suspect], keeps_given: bool, lane: str) -> Generator[list[Task], list[Reply], None]:
    requests = [Write(each.cause.smallest, each.fault.title, keeps_given) for each in suspects]
    replies = yield [Task(request, lane, EXPLAINING, essential=True) for request in requests]
    for suspect, reply in zip(suspects, replies, strict=True):
        suspect.fault.reproducer = reply.messages[0] if reply.messages else None
        if reply.death:
            suspect.remark = f"no reproducer could be written for '{suspect.fault.title}': {reply.death.reason}"


def try_reproducers(suspects: list[Suspect]) -> Generator[list[Task], list[Reply], None]:
    """A script that does not show its fault would mislead whoever gets it. Those that are costly go untried."""

    def is_cheap(suspect: Suspect) -> bool:
        symptom = suspect.cause.smallest.symptom
        return symptom is not None and symptom.flaw != "died" and suspect.case.family not in HUGE_FAMILIES

    tried = [suspect for suspect in suspects if suspect.fault.reproducer and is_cheap(suspect)]
    replies = yield [Task(suspect.fault.reproducer, tier=EXPLAINING, fresh=True, essential=True) for suspect in tried]
    for suspect, reply in zip(tried, replies, strict=True):
        suspect.was_seen_again = reply.messages == [1]
        if not suspect.was_seen_again:
            suspect.fault.reproducer = None
            suspect.remark = f"'{suspect.fault.title}' has no reproducer: a script of its smallest case did not show it"


def replay(
    suspects: list[Suspect], outline: Outline, task_for: Callable[[Case], Task]
) -> Generator[list[Task], list[Reply], None]:
    """For the faults that no reproducer has shown. `task_for` must ask for a new process."""
    unseen = [suspect for suspect in suspects if not suspect.was_seen_again]
    replies = yield [task_for(suspect.case) for suspect in unseen]
    for suspect, reply in zip(unseen, replies, strict=True):
        failures = Entry.of(suspect.case, reply, outline).failures
        suspect.was_seen_again = any(is_same(failure, suspect.cause.smallest) for failure in failures)


def exit_code_of(reproducer: Reproducer) -> Any:
    """Runs it in this process, whose state it may change."""
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        path = Path(folder, "reproduce.py")
        path.write_text(reproducer.script)
        path.with_suffix(".pt").write_bytes(reproducer.tensors or b"")
        sys.argv = [str(path)]
        try:
            runpy.run_path(str(path), run_name="__main__")
        except SystemExit as exit:
            return exit.code
    return 0

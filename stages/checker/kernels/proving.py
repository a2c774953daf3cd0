"""Giving each fault a reproducer, and seeing in a new process that the fault is there."""

import runpy
import sys
import tempfile
from collections.abc import Callable, Generator, Mapping
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass, replace
from io import StringIO
from pathlib import Path
from typing import Any

from ..core.allowance import EXPLAINING
from ..core.cases import Case
from ..core.investigation import Reply, Task
from ..core.results import Fault, Reproducer
from ..faults.causes import Cause
from .entries import Entry
from .facts import KernelResult
from .outline import Outline

ONLY_ON_RECORDED_VALUES = (
    "it could not be shown on made-up values, and the recorded ones may be private; "
    "with `--keep-recorded-values` they are saved beside one"
)


@dataclass(frozen=True)
class Write:
    """A request for the reproducer of a failure."""

    failure: KernelResult
    title: str
    keeps_given: bool
    is_made_up: bool = False


@dataclass(eq=False)
class Suspect:
    """`shown` is the failure that its reproducer shows, and `doubt` says why it does not count."""

    cause: Cause
    fault: Fault
    was_seen_again: bool = False
    has_script_passed: bool = False
    shown: KernelResult | None = None
    doubt: str = ""
    failures_released: int = 0

    @property
    def smallest(self) -> KernelResult:
        assert isinstance(self.cause.smallest, KernelResult)
        return self.cause.smallest

    @property
    def case(self) -> Case:
        return self.smallest.origin

    @property
    def is_private(self) -> bool:
        return self.smallest.is_private


def failures_to_show(
    suspects: list[Suspect], outline: Outline, task_for: Callable[..., Task]
) -> Generator[list[Task], list[Reply], dict[Suspect, KernelResult]]:
    """A private case is run again on made-up values, so that its script is held to their limits, if they show it."""
    failures = {suspect: suspect.smallest for suspect in suspects if not suspect.is_private}
    private = [suspect for suspect in suspects if suspect.is_private and not outline.is_module]
    tasks = [task_for(each.case, EXPLAINING, fresh=each.case.runs_once, essential=True) for each in private]
    # In a lane of their own: a hang on made-up values must not count against the others.
    replies = yield [replace(task, request=replace(task.request, is_made_up=True), lane="made up") for task in tasks]
    for suspect, reply in zip(private, replies, strict=True):
        real = suspect.smallest
        for failure in Entry.of(suspect.case, reply, outline).failures:
            if failure.is_like(real):
                failures.setdefault(suspect, failure.about(real.tensors))
    return failures


def add_reproducers(
    failures: Mapping[Suspect, KernelResult],
    titles: Mapping[Suspect, str],
    keeps_given: bool,
    lane: str,
    *,
    makes_up: bool,
) -> Generator[list[Task], list[Reply], None]:
    requests = [
        Write(failure, titles[suspect], keeps_given, makes_up and suspect.is_private)
        for suspect, failure in failures.items()
    ]
    replies = yield [Task(request, lane, EXPLAINING, essential=True) for request in requests]
    for suspect, reply in zip(failures, replies, strict=True):
        suspect.fault.reproducer = reply.messages[0] if reply.messages else None
        suspect.shown = failures[suspect]
        if reply.death:
            suspect.fault.why_no_reproducer = f"it could not be written: {reply.death.reason}"
        elif not suspect.fault.reproducer:
            suspect.fault.why_no_reproducer = "a script cannot import the functions, or cannot hold their arguments"


def try_reproducers(suspects: list[Suspect]) -> Generator[list[Task], list[Reply], None]:
    """A script that does not show its fault would mislead whoever gets it. Those that are costly go untried."""
    ends_in_order = [each for each in suspects if each.smallest.outcome == "wrong" or each.smallest.defects[0].evidence]
    tried = [
        suspect for suspect in ends_in_order if suspect.fault.reproducer and not suspect.fault.reproducer.is_costly
    ]
    replies = yield [Task(suspect.fault.reproducer, tier=EXPLAINING, fresh=True, essential=True) for suspect in tried]
    for suspect, reply in zip(tried, replies, strict=True):
        suspect.was_seen_again, suspect.has_script_passed = reply.messages == [1], reply.messages == [0]
        if not suspect.was_seen_again:
            suspect.fault.reproducer = None
            suspect.fault.why_no_reproducer = "a script of its smallest case did not show it"


def replay(
    suspects: list[Suspect], outline: Outline, task_for: Callable[[Case], Task]
) -> Generator[list[Task], list[Reply], None]:
    """For the faults that no reproducer has shown. `task_for` must ask for a new process."""
    unseen = [suspect for suspect in suspects if not suspect.was_seen_again]
    replies = yield [task_for(suspect.case) for suspect in unseen]
    for suspect, reply in zip(unseen, replies, strict=True):
        failures = Entry.of(suspect.case, reply, outline).failures
        suspect.was_seen_again = any(failure.is_like(suspect.smallest) for failure in failures)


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

"""A test suite as the workload. Its files take short turns on many processes, and those that show more get more."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from jobrunner.base import text

from ...shared.isolate import Ending
from ...shared.pool import Pool, Worker
from . import ordering, suite_worker
from .command import Novelty
from .outcome import Outcome
from .suite_worker import Listing, Session, Turn

_IMPORT_SECONDS = 300
# The first round of turns takes about this share of the time, and no test may take more than the second.
_FIRST_ROUND_SHARE = 0.5
_ONE_TEST_SHARE = 0.5
_SHORTEST_TURN, _LONGEST_TURN = 2.0, 20.0
# How many turns a file waits after one that showed nothing new, or that lost its process.
_BARREN_WAIT, _LOST_WAIT = 3, 6


@dataclass
class _Part:
    """A test file, or one share of it."""

    file: str
    share: int
    tests: int | None = None
    done: set[str] = field(default_factory=set)
    wait: int = 0
    is_running: bool = False
    is_broken: bool = False
    has_shown_more: bool = False

    @property
    def is_finished(self) -> bool:
        return self.is_broken or (self.tests is not None and len(self.done) >= self.tests)


class Sampler:
    """The pool's owner. Its clock starts once the files are listed."""

    def __init__(
        self,
        novelty: Novelty,
        time_limit: float,
        workers: int,
        kernel_modules: list[str],
        show_progress: Callable[..., None],
    ) -> None:
        self._novelty, self._time_limit, self._workers = novelty, time_limit, workers
        self._kernel_modules, self._show_progress = kernel_modules, show_progress
        self._parts: dict[tuple[str, int], _Part] | None = None
        self._shares = 1
        self._deadline = 0.0
        self._outcomes: Counter[str] = Counter()
        self._errors: Counter[str] = Counter()
        self._uncollected: dict[str, str] = {}
        self._trouble = ""
        self._was_import_too_slow = False

    def run(self, session: Session) -> Outcome:
        Pool(lambda channel: suite_worker.work(channel, session), self, self._workers, None, _IMPORT_SECONDS).run()
        return self._outcome()

    def next_task(self, worker: Worker[Any]) -> Listing | Turn | None:
        if self._parts is None:
            return Listing() if worker.is_fresh else None
        waiting = [part for part in self._parts.values() if not part.is_running and not part.is_finished]
        all_were_tried = all(part.wait for part in waiting)
        if not waiting or time.monotonic() > self._deadline or (all_were_tried and self._novelty.has_dried_up()):
            return None
        part = min(waiting, key=lambda part: part.wait)
        part.is_running, part.has_shown_more = True, False
        seconds = self._time_limit * _FIRST_ROUND_SHARE * self._workers / len(self._parts)
        seconds = min(max(seconds, _SHORTEST_TURN), _LONGEST_TURN, max(0.1, self._deadline - time.monotonic()))
        return Turn(part.file, part.share, self._shares, frozenset(part.done), seconds)

    def on_message(self, worker: Worker[Any], message: tuple[Any, ...]) -> None:
        if message[0] == "listed":
            self._plan(*message[1:])
            return
        part = self._part(worker.task)
        match message:
            case ("collected", count):
                part.tests = count
            case ("uncollected", error):
                self._uncollected[part.file] = error
            case ("started", name):
                part.done.add(name)
            case ("finished", outcome, error, showed_more):
                self._outcomes[outcome] += 1
                part.has_shown_more |= showed_more
                if error:
                    self._errors[text.one_line(error, 200)] += 1
                self._show_progress(tests=self._outcomes.total())
        assert worker.child
        time_left = self._deadline - time.monotonic()
        worker.child.patience = max(1.0, min(time_left, self._time_limit * _ONE_TEST_SHARE))

    def on_done(self, worker: Worker[Any], task: Listing | Turn) -> None:
        if isinstance(task, Turn):
            part = self._part(task)
            part.is_running = False
            part.wait += 1 if part.has_shown_more else _BARREN_WAIT
            part.is_broken = part.done == task.done  # another turn would run nothing either

    def on_end(self, worker: Worker[Any], ending: Ending) -> None:
        if isinstance(worker.task, Listing) and self._parts is None:
            self._plan([], ending.reason)
        elif isinstance(worker.task, Turn):
            self.on_done(worker, worker.task)
            part = self._part(worker.task)
            part.wait += _LOST_WAIT
            if part.is_broken and ending.how != "stalled":
                self._uncollected[part.file] = ending.reason
            elif part.is_broken:
                self._was_import_too_slow = True
            else:
                self._outcomes["too slow" if ending.how == "stalled" else "crashed"] += 1

    def _part(self, turn: Any) -> _Part:
        assert self._parts
        return self._parts[turn.file, turn.share]

    def _plan(self, files: list[str], trouble: str) -> None:
        if self._parts is None:
            self._trouble = trouble
            self._shares = max(1, self._workers // max(1, len(files)))
            ordered = ordering.files(files, self._kernel_modules)
            self._parts = {(file, share): _Part(file, share) for share in range(self._shares) for file in ordered}
            self._deadline = time.monotonic() + self._time_limit

    def _outcome(self) -> Outcome:
        parts = list((self._parts or {}).values())
        if not parts:
            why = _with_remedy(self._trouble) or "pytest finds no test file"
            return Outcome(False, f"the tests cannot be run: {why}", is_whole=False)
        files = {part.file for part in parts}
        opened = {part.file for part in parts if part.tests is not None}
        counts = ", ".join(f"{count:,} {outcome}" for outcome, count in self._outcomes.most_common())
        detail = (
            f"{self._outcomes.total():,} of {text.count(sum(part.tests or 0 for part in parts), 'test')} "
            f"in {len(opened)} of {text.count(len(files), 'file')} were run{f' ({counts})' if counts else ''}"
        )
        notes = [f"a part of the suite cannot be collected: {self._trouble}"] if self._trouble else []
        for error, count in Counter(self._uncollected.values()).most_common(3):
            notes.append(f"{text.count(count, 'test file')} cannot be imported: {_with_remedy(error)}")
        errors = [f"{text.count(count, 'test')} failed with {error}" for error, count in self._errors.most_common(1)]
        if self._was_import_too_slow:
            errors.append("a test file was still being imported when its time ran out; raise `record_time`")
        return Outcome(True, detail, hint="; ".join(errors + notes), is_whole=not notes, notes=notes)


def _with_remedy(error: str) -> str:
    if "No module named" in error:
        return f"{text.one_line(error, 200)}; name its package with --require, or in the install's `requirements`"
    return text.one_line(error, 200)

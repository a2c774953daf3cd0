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
from .novelty import Novelty
from .outcome import Outcome
from .suite_worker import Listing, Session, Turn

_IMPORT_SECONDS, _BUILD_SECONDS = 300, 1800
# The first round of turns takes about this share of the time, and no test may take more than the second.
_FIRST_ROUND_SHARE = 0.5
_ONE_TEST_SHARE = 0.5
_SHORTEST_TURN, _LONGEST_TURN = 2.0, 20.0
# How many turns a file waits after one that showed nothing new, or that lost its process.
_BARREN_WAIT, _LOST_WAIT = 3, 6
# Where time stretches: how long a file's or a function's first test may take, and how often a file is tried.
_FIRST_TEST_SECONDS = 120
_FIRST_TRIES = 3


@dataclass(frozen=True)
class Limits:
    """If it `stretches`, `record_time` is exceeded until every file has had a turn."""

    record_time: float
    quiet_time: float
    stretches: bool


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


@dataclass
class _File:
    """It has had its turn once a test has passed or failed, or if it has none but those that are skipped."""

    parts: list[_Part]
    has_run_a_test: bool = False
    skipped: int = 0
    uncollected: str = ""
    #: How each turn that lost its process ended.
    losses: list[Ending] = field(default_factory=list)

    @property
    def has_had_turn(self) -> bool:
        counts = [part.tests for part in self.parts if part.tests is not None]
        return self.has_run_a_test or (len(counts) == len(self.parts) and self.skipped >= sum(counts))

    @property
    def gap(self) -> str:
        if self.uncollected:
            why = f"cannot be imported: {_with_remedy(self.uncollected)}"
        elif self.has_had_turn:
            return ""
        elif not self.losses:
            why = "got no turn; raise `record_time`"
        elif self.losses[-1].how != "stalled":
            why = f"no test got to its end: {text.one_line(self.losses[-1].reason, 200)}"
        elif any(part.done for part in self.parts):
            why = "no test got to its end in time; raise `record_time`"
        else:
            why = "was still being imported when its time ran out; raise `record_time`"
        return f"{why}, or leave it out with `ignore`"


class Sampler:
    """The pool's owner. Its clock starts once the files are listed."""

    def __init__(
        self,
        novelty: Novelty,
        limits: Limits,
        workers: int,
        kernel_modules: list[str],
        show_progress: Callable[..., None],
    ) -> None:
        self._novelty, self._limits, self._workers = novelty, limits, workers
        self._kernel_modules, self._show_progress = kernel_modules, show_progress
        self._parts: dict[tuple[str, int], _Part] | None = None
        self._shares = 1
        self._deadline = 0.0
        #: Since when each worker that builds an extension has kept the clock from running.
        self._builders: dict[int, float] = {}
        self._outcomes: Counter[str] = Counter()
        self._errors: Counter[str] = Counter()
        self._files: dict[str, _File] = {}
        self._trouble = ""

    def run(self, session: Session) -> Outcome:
        Pool(lambda channel: suite_worker.work(channel, session), self, self._workers, None, _IMPORT_SECONDS).run()
        return self._outcome()

    def next_task(self, worker: Worker[Any]) -> Listing | Turn | None:
        if self._parts is None:
            return Listing() if worker.is_fresh else None
        waiting = [part for part in self._parts.values() if not part.is_running and not part.is_finished]
        is_late = time.monotonic() > self._deadline
        owed = [part for part in waiting if self._is_owed_a_turn(self._files[part.file])]
        if is_late:
            waiting = owed if self._limits.stretches else []
        elif not owed and all(part.wait for part in waiting) and self._has_dried_up():
            return None
        if not waiting:
            return None
        part = min(waiting, key=lambda part: (not self._is_owed_a_turn(self._files[part.file]), part.wait))
        part.is_running, part.has_shown_more = True, False
        seconds = self._limits.record_time * _FIRST_ROUND_SHARE * self._workers / len(self._parts)
        seconds = min(seconds, _LONGEST_TURN, self._deadline - time.monotonic())
        return Turn(part.file, part.share, self._shares, frozenset(part.done), max(seconds, _SHORTEST_TURN))

    def _is_owed_a_turn(self, file: _File) -> bool:
        return not (file.has_had_turn or file.uncollected) and len(file.losses) < _FIRST_TRIES

    def _has_dried_up(self) -> bool:
        return self._novelty.has_repeated_for(self._limits.quiet_time)

    def on_message(self, worker: Worker[Any], message: tuple[Any, ...]) -> None:
        assert worker.child
        if message[0] == "listed":
            self._plan(*message[1:])
        if message[0] == "building":
            self._builders[id(worker)], worker.child.patience = time.monotonic(), _BUILD_SECONDS
            return
        if message[0] == "built":
            self._give_back_time_of(worker)
            worker.child.patience = _IMPORT_SECONDS
        if not (isinstance(worker.task, Turn) and worker.is_set_up):
            return  # a conftest may call a kernel
        part, file = self._part(worker.task), self._files[worker.task.file]
        match message:
            case ("collected", count):
                part.tests = count
            case ("uncollected", error):
                file.uncollected = error
            case ("started", name):
                part.done.add(name)
            case ("finished", outcome, error, showed_more):
                self._outcomes[outcome] += 1
                file.skipped += outcome == "skipped"
                file.has_run_a_test |= outcome != "skipped"
                part.has_shown_more |= showed_more
                if error:
                    self._errors[text.one_line(error, 200)] += 1
                self._show_progress(tests=self._outcomes.total())
        worker.child.patience = self._patience(is_a_first=message[0] == "reached" or not file.has_had_turn)

    def _give_back_time_of(self, builder: Worker[Any]) -> None:
        """Only once, though other workers have been waiting for the same build."""
        now = time.monotonic()
        self._deadline += now - self._builders.pop(id(builder), now)
        self._builders = dict.fromkeys(self._builders, now)

    def _patience(self, *, is_a_first: bool) -> float:
        """A first test may have to compile its kernels, and the scan is incomplete without it."""
        time_left, one_test = self._deadline - time.monotonic(), self._limits.record_time * _ONE_TEST_SHARE
        if is_a_first and self._limits.stretches:
            return max(_FIRST_TEST_SECONDS, one_test)
        return max(1.0, time_left if is_a_first else min(time_left, one_test))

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
            self._files[part.file].losses.append(ending)
            if not part.is_broken:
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
            self._files = {file: _File([self._parts[file, share] for share in range(self._shares)]) for file in ordered}
            self._deadline = time.monotonic() + self._limits.record_time

    def _outcome(self) -> Outcome:
        parts = list((self._parts or {}).values())
        if not parts:
            why = _with_remedy(self._trouble) or "pytest finds no test file"
            return Outcome(False, f"the tests cannot be run: {why}", is_importable=False)
        opened = {part.file for part in parts if part.tests is not None}
        counts = ", ".join(f"{count:,} {outcome}" for outcome, count in self._outcomes.most_common())
        found = sum(part.tests or 0 for part in parts)
        detail = (
            f"{self._outcomes.total():,} of {text.count(found, 'test')} "
            f"in {len(opened)} of {text.count(len(self._files), 'file')} were run{f' ({counts})' if counts else ''}"
        )
        errors = [f"{text.count(count, 'test')} failed with {error}" for error, count in self._errors.most_common(1)]
        trouble = f"a part of the suite cannot be collected: {_with_remedy(self._trouble)}" if self._trouble else ""
        uncollected = Counter(file.uncollected for file in self._files.values() if file.uncollected)
        notes = [trouble] if trouble else []
        for error, count in uncollected.most_common(3):
            notes.append(f"{text.count(count, 'test file')} cannot be imported: {_with_remedy(error)}")
        return Outcome(
            True,
            detail,
            hint="; ".join(errors),
            gap=trouble and f"{trouble}, or leave it out with `ignore`",
            files={name: file.gap for name, file in self._files.items()},
            is_importable=not notes,
            tests={"found": found, "run": self._outcomes.total(), "skipped": self._outcomes["skipped"]},
            notes=notes,
        )


def _with_remedy(error: str) -> str:
    if "No module named" in error:
        return f"{text.one_line(error, 200)}; name its package with --require, or in the install's `requirements`"
    return text.one_line(error, 200)

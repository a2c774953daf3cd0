"""A user's command as the workload. It runs to its end, with all that it starts, unless the user asks for a stop."""

import math
import os
import shlex
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from jobrunner.base import causes, shell, text, tree

from ..recording.gate import Gate
from ..recording.journal import Journal
from .activity import Activity, has_loaded_torch
from .novelty import Novelty
from .outcome import Outcome
from .stopping import Stopper

HOW_TO_BE_RECORDED = "it must use the Python that has jobrunner, and add to PYTHONPATH instead of replacing it"
_POLL_SECONDS = 0.2
_SECONDS_BEFORE_A_NOTICE = 10
# A stopped script never tells its helpers to end. They are ended once none has done anything for this long.
_IDLE_SECONDS = 30
_UNKILLABLE_SECONDS = 10
# What is kept of a `timeout`, for a save to finish and for the checks.
_KEPT_SHARE, _MOST_KEPT_SECONDS = 0.25, 300


@dataclass(frozen=True)
class Limits:
    """The user's ways to ask for a stop. `stop_file` asks by coming to exist.

    At the `deadline`, in seconds since the epoch, the runner kills the stage. The command is stopped in time for that.
    """

    stop_file: Path
    record_time: float | None = None
    quiet_time: float | None = None
    deadline: float = math.inf


class Command:
    def __init__(self, journal: Journal, gate: Gate, limits: Limits, show_progress: Callable[..., None]) -> None:
        self._journal, self._limits, self._show_progress = journal, limits, show_progress
        self._novelty = Novelty(journal)
        self._activity = Activity(ignored=journal.folder.parent)
        self._stopper = Stopper(gate, journal, self._activity)
        #: What asked for a stop, as in "at the `record_time` of 30s".
        self._asked = ""
        self._has_ended_leftovers = False
        #: How often each process was seen to have torch, but no recorder.
        self._unwatched: Counter[int] = Counter()
        self._began = self._phase_began = time.monotonic()
        seconds_left = limits.deadline - time.time()
        self._most_seconds = seconds_left - min(_KEPT_SHARE * seconds_left, _MOST_KEPT_SECONDS)

    def run(self, script: str, directory: Path, variables: dict[str, str]) -> Outcome:
        tree.adopt_orphans()
        self._process = subprocess.Popen(
            shell.bash(script),
            cwd=directory,
            env={**os.environ, **variables},
        )
        while self._is_running():
            self._unwatched.update(filter(has_loaded_torch, set(self._activity.pids) - self._journal.watched))
            self._asked = self._asked or self._request()
            if self._asked:
                self._stopper.step()
                self._end_idle_leftovers()
            self._show_progress(notice=self._notice())
            time.sleep(_POLL_SECONDS)
        self._show_progress()  # without a notice
        self._journal.catch_up()
        self._limits.stop_file.unlink(missing_ok=True)
        return self._outcome()

    def _is_running(self) -> bool:
        """The command itself, or anything that it has left behind, such as a writer of checkpoints."""
        if self._process.returncode is None and self._process.poll() is not None:
            self._phase_began = time.monotonic()
        for pid in set(self._activity.pids) - {self._process.pid}:
            with suppress(ChildProcessError):  # not an orphan
                os.waitpid(pid, os.WNOHANG)
        self._activity.look()
        if self._has_ended_leftovers and time.monotonic() > self._phase_began + _UNKILLABLE_SECONDS:
            return False  # deaf, or stuck in the driver; the runner kills what a stage leaves behind
        return self._process.returncode is None or bool(self._activity.pids)

    def _request(self) -> str:
        limits, now = self._limits, time.monotonic()
        if limits.stop_file.exists():
            asked = "at your request"
        elif limits.record_time and now - self._began > limits.record_time:
            asked = f"at the `record_time` of {text.duration(limits.record_time)}"
        elif limits.quiet_time and self._novelty.has_repeated_for(limits.quiet_time):
            asked = f"after the `quiet_time` of {text.duration(limits.quiet_time)} with nothing new"
        elif now - self._began > self._most_seconds:
            asked = "as the `timeout` drew near"
        else:
            return ""
        self._phase_began = now
        return asked

    def _end_idle_leftovers(self) -> None:
        is_over = self._stopper.stopped or self._process.returncode is not None
        if is_over and self._activity.idle_seconds > _IDLE_SECONDS and not self._has_ended_leftovers:
            self._has_ended_leftovers, self._phase_began = True, time.monotonic()
            tree.send(self._activity.pids, signal.SIGTERM)

    def _notice(self) -> str:
        """What the user can do about the wait."""
        touch = f"touch {shlex.quote(str(self._limits.stop_file))}"
        has_waited = time.monotonic() - self._phase_began > _SECONDS_BEFORE_A_NOTICE
        if self._asked and has_waited:
            awaited = "to finish" if self._stopper.stopped else "to make a recorded call while it writes no file"
            return (
                f"waiting for the command {awaited}. If you end it yourself, the checks still follow. "
                f"Its processes are those below {os.getpid()}"
            )
        if self._asked:
            return f"stopping the command {self._asked}"
        if self._process.returncode is not None and has_waited:
            return (
                "the command has exited, and the scan waits for the processes that it left running. "
                f"To end them once they are idle, and go on to the checks:\n  {touch}"
            )
        if self._novelty.quiet_seconds() > _SECONDS_BEFORE_A_NOTICE and not self._limits.quiet_time:
            return (
                f"the command has shown nothing new for {_SECONDS_BEFORE_A_NOTICE}s. "
                f"To stop it inside its next recorded call, and go on to the checks:\n  {touch}\n"
                "  Next time, --quiet-time 20s (`quiet_time` in a job) does that. The scan is then incomplete."
            )
        return ""

    def _outcome(self) -> Outcome:
        code = self._process.returncode or 0
        if self._stopper.stopped:
            return _cut_off(f"the command was stopped inside a recorded call {self._asked}")
        if self._asked and code < 0:
            return _cut_off(f"the command was ended by {causes.signal_name(-code)} before it could be stopped")
        if code:
            how = causes.explain_signal(-code) if code < 0 else f"exited with code {code}; see stderr"
            return Outcome(False, f"the command {how}", gap="the command failed, so its later calls were not seen")
        if self._has_ended_leftovers:
            return _cut_off(f"the idle processes that the command left running were ended {self._asked}")
        if killed := self._journal.unended:
            gap = (
                f"{len(killed)} of its processes made recorded calls and did not exit in order; let each run to its end"
            )
            return Outcome(True, "the command ended, but one of its processes was killed", gap=gap)
        # Once is a fork that was about to become another program.
        if any(times > 1 and pid not in self._journal.watched for pid, times in self._unwatched.items()):
            gap = f"one of its processes used torch without the recorder; {HOW_TO_BE_RECORDED}"
            return Outcome(True, "the command ran to its end", gap=gap)
        return Outcome(True, "the command ran to its end")


def _cut_off(detail: str) -> Outcome:
    return Outcome(True, detail, gap=f"{detail}; let it run to its end, or scan a shorter run", notes=[detail])

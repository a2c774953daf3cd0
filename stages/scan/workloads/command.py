"""A user's command as the workload. It is stopped once it only repeats itself."""

import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from jobrunner.base import causes, text, tree

from ..recording.journal import Journal
from .outcome import Outcome

# Silence alone may be a download or a compilation, so there must also have been this many calls of known kinds.
_REPEATED_CALLS = 100
_GRACE_SECONDS = 10
_POLL_SECONDS = 0.2


class Novelty:
    """Tells when a workload has stopped showing anything new."""

    def __init__(self, journal: Journal, quiet_time: float) -> None:
        self._journal, self._quiet_time = journal, quiet_time
        self._findings = 0
        self._since = time.monotonic()
        self._calls_before = 0

    def has_dried_up(self) -> bool:
        journal = self._journal
        journal.catch_up()
        findings = journal.new_calls + len(journal.kernels)
        if findings != self._findings:
            self._findings, self._since, self._calls_before = findings, time.monotonic(), journal.all_calls
        has_repeated = journal.all_calls - self._calls_before >= _REPEATED_CALLS
        return findings > 0 and has_repeated and time.monotonic() - self._since > self._quiet_time


def run(
    command: str,
    directory: Path,
    variables: dict[str, str],
    novelty: Novelty,
    time_limit: float,
    show_progress: Callable[[], None],
) -> Outcome:
    tree.adopt_orphans()
    deadline = time.monotonic() + time_limit
    process = subprocess.Popen(
        [shutil.which("bash") or "bash", "-eo", "pipefail", "-c", command],
        cwd=directory,
        env={**os.environ, **variables},
    )
    try:
        while process.poll() is None:
            if novelty.has_dried_up():
                return Outcome(True, "the command was stopped once it showed nothing new")
            if time.monotonic() > deadline:
                detail = f"the command was stopped at the `record_time` of {text.duration(time_limit)}"
                return Outcome(True, detail, hint="raise `record_time`", notes=[f"{detail}; later calls were not seen"])
            show_progress()
            with suppress(subprocess.TimeoutExpired):
                process.wait(_POLL_SECONDS)
    finally:
        _stop_descendants(process)
    if process.returncode == 0:
        return Outcome(True, "the command ran to its end")
    if process.returncode < 0:
        return Outcome(False, f"the command {causes.explain_signal(-process.returncode)}")
    return Outcome(False, f"the command exited with code {process.returncode}; see stderr")


def _stop_descendants(process: subprocess.Popen[bytes]) -> None:
    """All of them, so that none holds the GPU's memory during the checks."""
    give_up = time.monotonic() + _GRACE_SECONDS
    tree.send(tree.descendants(os.getpid()), signal.SIGTERM)
    while remaining := tree.descendants(os.getpid()):
        if time.monotonic() > give_up:
            tree.send(remaining, signal.SIGKILL)
        if time.monotonic() > give_up + _GRACE_SECONDS:
            return  # stuck in the driver; the runner ends what a stage leaves behind
        process.poll()
        for pid in set(remaining) - {process.pid}:
            with suppress(ChildProcessError):  # not an orphan yet
                os.waitpid(pid, os.WNOHANG)
        time.sleep(0.02)

"""One attempt at one stage: start it, watch it, and say how it ended."""

import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from ..base import causes, limits, machine, tree
from ..base.errors import StorageError
from ..base.redact import Redactor
from ..base.signals import STOPPING, Interruption
from ..base.text import duration, figures, size
from ..job.loader import Audit, Step
from ..records.reading import ABANDONED
from ..records.results import Record, Status, Usage
from ..records.store import Store, saving
from . import launch, verdict
from .evidence import Evidence, Lines, Tail
from .findings import record_fields, weigh
from .logs import AppendedFile, Log, last_text
from .process import Exit, Supervisor

_TICK_SECONDS = 0.1
_BUSY_GPU_BYTES = 256 << 20
_LISTED_ARTIFACTS = 1000
JOURNAL = "reports.jsonl"


@dataclass(frozen=True)
class Surroundings:
    """What every attempt of one run shares. `deadline` is on the monotonic clock."""

    audit: Audit
    store: Store
    supervisor: Supervisor
    redactor: Redactor
    interruption: Interruption
    deadline: float


class Attempt:
    def __init__(self, around: Surroundings, step: Step, number: int) -> None:
        self.around, self.step = around, step
        self.folder = around.store.attempt_folder(step.name, number)
        self.channels = launch.Channels(around.supervisor.scratch / "stage")
        self.journal = AppendedFile(self.folder / JOURNAL)
        self.evidence = Evidence(around.redactor, self.journal.write)
        self.tails = [
            Tail(self.channels.events, self.evidence.take_event),
            Tail(self.channels.metrics, partial(self.evidence.take_metrics, source="$JOBRUNNER_METRICS")),
        ]
        prefix = step.stage.metrics_from
        self.summaries = Lines(self._take_summary, prefix.encode()) if prefix else None
        self.stdout = Log(self.folder / "stdout.log", around.redactor, self.summaries.feed if self.summaries else None)
        self.stderr = Log(self.folder / "stderr.log", around.redactor)
        self.logs = {"stdout": around.store.name(self.stdout.path), "stderr": around.store.name(self.stderr.path)}
        self.stopped: tuple[Status, str] | None = None
        self.stacks = ""
        self.gpu_peak = 0

    @property
    def storage_error(self) -> StorageError | None:
        return self.stdout.error or self.stderr.error or self.journal.error

    def _take_summary(self, text: bytes) -> None:
        if text.lstrip().startswith(b"{"):  # the prefix may also turn up in prose
            self.evidence.take_metrics(text, f"stdout after {self.step.stage.metrics_from!r}")

    def run(
        self,
        record: Record,
        environment: dict[str, Any] | None,
        previous: Path | None,
        on_progress: Callable[[dict[str, Any]], None],
    ) -> Record:
        around, stage = self.around, self.step.stage
        with saving(self.channels.folder):
            self.channels.folder.mkdir(parents=True)
            self.channels.stacks.touch()
            self.channels.metrics.touch()
            argv = launch.command(self.step, self.channels, environment)
        env = launch.variables(around.audit, self.step, self.channels, self.folder / "artifacts", environment, previous)
        gpu_before, oom_before, began = machine.gpu_memory(), machine.oom_kills(), time.monotonic()
        around.supervisor.start(argv, around.audit.folder, env, self.stdout.feed, self.stderr.feed)
        ended = self._watch(began, on_progress)
        secs = time.monotonic() - began
        self._collect()

        findings = weigh(stage, self.evidence)
        if gpu_before and gpu_before[0] > _BUSY_GPU_BYTES:
            findings.notes.append(f"the GPU was not free when the stage started: {size(gpu_before[0])} in use")
        if ended.survivors:
            findings.notes.append(f"{ended.survivors} of the stage's processes could not be killed")
        stderr = self.stderr.tail()
        if self.storage_error:
            self.stopped = ("interrupted", str(self.storage_error))
        status, reason = self.stopped or verdict.decide(
            stage, ended, self.evidence, findings, stderr, oom_killed=machine.oom_kills() > oom_before
        )
        number = verdict.fatal_signal(stage, ended.code)
        usage = Usage(
            cpu_secs=round(ended.cpu_secs, 3),
            peak_rss_bytes=ended.peak_rss,
            peak_gpu_bytes=max(0, self.gpu_peak - gpu_before[0]) if gpu_before else None,
        )
        return record.model_copy(
            update={
                **record_fields(self.evidence, findings, around.store.name(self.folder / "artifacts")),
                "status": status,
                "reason": reason and around.redactor.text(reason),
                "secs": round(secs, 3),
                "exit_code": ended.code if ended.code is not None and ended.code >= 0 else None,
                "signal": causes.signal_name(number) if number else None,
                "stderr": stderr,
                "stacks": self.stacks[: limits.STDERR_BYTES],
                "progress": {} if status == "ok" else self.evidence.progress,
                "usage": usage,
                "artifacts": _artifacts(around, self.folder),
            }
        )

    def _watch(self, began: float, on_progress: Callable[[dict[str, Any]], None]) -> Exit:
        supervisor, last_report = self.around.supervisor, began
        while not (ended := supervisor.poll(_TICK_SECONDS)):
            # A slice at a time, so that a flood of reports cannot starve the deadlines.
            if [tail for tail in self.tails if tail.read(most=1 << 18)]:
                last_report = time.monotonic()
            if gpu := machine.gpu_memory():
                self.gpu_peak = max(self.gpu_peak, gpu[0])
            on_progress(self.evidence.progress)
            if not self.stopped:
                self.stopped = self._reason_to_stop(began, last_report)
                if self.stopped:
                    if self.stopped[0] == "timeout":
                        self._save_stacks()
                    supervisor.stop()
        if ended.code is not None and (-ended.code in STOPPING or ended.code - 128 in STOPPING) and not self.stopped:
            time.sleep(0.3)  # a scheduler signals the stage and the runner at nearly the same time
        # A stage that traps the signal may exit 0 without having finished.
        self.stopped = self.stopped or self._interrupted()
        return ended

    def _interrupted(self) -> tuple[Status, str] | None:
        number = self.around.interruption.number
        return (
            ("interrupted", f"the runner got {causes.signal_name(number)}; continue with --resume") if number else None
        )

    def _reason_to_stop(self, began: float, last_report: float) -> tuple[Status, str] | None:
        stage, now = self.step.stage, time.monotonic()
        quiet = now - max(last_report, self.stdout.last_output, self.stderr.last_output)
        if self.storage_error:
            return "interrupted", str(self.storage_error)
        if stage.timeout and now - began > stage.timeout:
            why = f"still running after its timeout of {duration(stage.timeout)}"
        elif stage.stall_timeout and quiet > stage.stall_timeout:
            why = f"stalled: no output and no progress for {duration(stage.stall_timeout)}"
        elif now > self.around.deadline:
            why = f"stopped by the job's deadline of {duration(self.around.audit.job.timeout or 0)}"
        else:
            return self._interrupted()
        return "timeout", f"{why}; last seen at {figures(self.evidence.progress)}" if self.evidence.progress else why

    def _save_stacks(self) -> None:
        with suppress(OSError):  # the kill must follow, whatever the stage did to its files
            dumped = tree.stacks(self.around.supervisor.processes(), str(self.channels.stacks))
            if dumped:
                last = f"Last reported: {figures(self.evidence.progress)}\n\n" if self.evidence.progress else ""
                self.stacks = self.around.redactor.text(last + dumped)
                AppendedFile(self.folder / "artifacts/stacks.txt").write(self.stacks.encode())

    def _collect(self) -> None:
        self.stdout.flush()
        self.stderr.flush()
        for tail in self.tails:
            while not self.evidence.refusal and tail.read(most=1 << 20):
                pass
            tail.read(most=4 * limits.REPORTED_BYTES)
            tail.lines.flush()
        if self.summaries:
            self.summaries.flush()
        shutil.rmtree(self.channels.folder, ignore_errors=True)


def _artifacts(around: Surroundings, folder: Path) -> list[str]:
    """Scrubbed of secrets, and made plain files: the results folder may be a bucket."""
    names = []
    for parent, folders, files in os.walk(folder / "artifacts"):
        for path in (Path(parent, name) for name in (*folders, *files)):
            with suppress(OSError):
                if path.is_symlink() or not (path.is_file() or path.is_dir()):
                    target = path.resolve() if path.is_file() else None
                    path.unlink()
                    if target:
                        shutil.copyfile(target, path)
                if path.is_file():
                    names.append(around.redactor.text(around.store.name(path)))
                    around.redactor.scrub(path)
    return sorted(names)[:_LISTED_ARTIFACTS]


def recover(around: Surroundings, step: Step, record: Record) -> Record:
    """The record of an attempt whose runner was killed, from what reached its folder."""
    folder = around.store.attempt_folder(step.name, record.attempt)
    evidence, stderr = Evidence(around.redactor), b""
    Tail(folder / JOURNAL, evidence.take_event).read()
    with suppress(OSError), (folder / "stderr.log").open("rb") as log:
        log.seek(max(0, log.seek(0, os.SEEK_END) - limits.STDERR_BYTES))
        stderr = log.read()
    return record.model_copy(
        update={
            **record_fields(evidence, weigh(step.stage, evidence), around.store.name(folder / "artifacts")),
            "status": "interrupted",
            "reason": ABANDONED,
            "stderr": last_text(stderr),
            "artifacts": _artifacts(around, folder),
        }
    )

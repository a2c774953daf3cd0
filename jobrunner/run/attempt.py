"""One attempt at one stage: start it, watch it, and say how it ended."""

import math
import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from ..base import causes, limits, machine, tree
from ..base.errors import StorageError
from ..base.signals import STOPPING
from ..base.text import duration, figures, size
from ..job.loader import Step
from ..records.inputs import Inputs
from ..records.reading import ABANDONED
from ..records.results import Record, Status, Usage
from ..records.store import write_atomically
from . import artifacts, faults, launch, verdict
from .blame import Blame
from .context import RunContext
from .evidence import Evidence
from .findings import record_fields, weigh
from .head_start import Waiting
from .inputs.recorder import Recorder
from .lines import Lines, Tail
from .logs import AppendedFile, Log, last_text
from .process import Exit
from .saving_meanwhile import Saver

JOURNAL = "reports.jsonl"
_INPUTS_SO_FAR = "inputs.json"
_TICK_SECONDS = 0.1
_BUSY_GPU_BYTES = 256 << 20
_LISTED_ARTIFACTS = 1000
# What a running stage has found. Its metrics and notes are left out, as they are judged by how it ends.
_FOUND_SO_FAR = ("checks", "tests", "faults")

Ending = tuple[Status, str]
OnProgress = Callable[[dict[str, Any]], None]


class Attempt:
    def __init__(
        self,
        context: RunContext,
        step: Step,
        number: int,
        environment: dict[str, Any] | None,
        previous: Path | None,
        waiting: Waiting | None,
    ) -> None:
        """`previous` has the artifacts of the attempt that this one continues. `waiting` has had a head start."""
        self.context, self.step, self.waiting = context, step, waiting
        self.supervisor = waiting.supervisor if waiting else context.supervisor
        self.folder = context.store.attempt_folder(step.name, number)
        self.channels = launch.Channels.of(self.supervisor)
        self.journal = AppendedFile(self.folder / JOURNAL)
        self.evidence = Evidence(context.redactor, self.journal.write)
        self.tails = [
            Tail(self.channels.events, self.evidence.take_event),
            Tail(self.channels.metrics, partial(self.evidence.take_metrics, source="$JOBRUNNER_METRICS")),
        ]
        prefix = step.stage.metrics_from
        self.summaries = Lines(self._take_summary, prefix.encode()) if prefix else None
        self.stdout = Log(self.folder / "stdout.log", context.redactor, self.summaries.feed if self.summaries else None)
        self.stderr = Log(self.folder / "stderr.log", context.redactor)
        self.logs = {"stdout": context.store.name(self.stdout.path), "stderr": context.store.name(self.stderr.path)}
        self.argv = [] if waiting else launch.set_up(step, self.channels, environment)
        self.env = launch.variables(context.audit, step, self.channels, environment, context.redactor)
        self.env["JOBRUNNER_OUT"] = str(self.folder / "artifacts")
        if previous:
            self.env["JOBRUNNER_PREVIOUS"] = str(previous)
        seconds_left = min(step.stage.timeout or math.inf, context.deadline - time.monotonic())
        self.env["JOBRUNNER_DEADLINE"] = str(time.time() + seconds_left)
        self.recorder = Recorder(
            context.scope,
            step,
            self.env,
            self.channels.accesses,
            context.redactor,
            partial(_rewritten, context.store.attempt_folder(step.name, number - 1)),
        )
        #: Why the runner stopped the stage, if it did.
        self.stopped: Ending | None = None
        self.stacks = ""
        self.gpu_peak = 0

    @property
    def storage_error(self) -> StorageError | None:
        return self.stdout.error or self.stderr.error or self.journal.error

    def declared_inputs(self) -> Inputs:
        return self.recorder.declared_inputs()

    def run(self, record: Record, on_progress: OnProgress, on_failures: Callable[[Record], None]) -> Record:
        """`record` is the running one, with the inputs that are known beforehand.

        `on_failures` gets it again with what has been found so far, which is then safe if the machine is lost.
        """
        context, stage = self.context, self.step.stage
        gpu_before, oom_before, began = machine.gpu_memory(), machine.oom_kills(), time.monotonic()
        self._start()
        savers = [
            Saver(lambda: self.recorder.progress, self._save_inputs_so_far, saved=(0, 0)),
            Saver(lambda: self.evidence.failures_heard, lambda: on_failures(self._so_far(record)), saved=0),
        ]
        ended = self._watch(began, on_progress, savers)
        secs = time.monotonic() - began
        self._read_the_rest()
        inputs = self.recorder.inputs()
        shutil.rmtree(self.channels.folder, ignore_errors=True)
        with suppress(OSError):
            (self.folder / _INPUTS_SO_FAR).unlink()

        findings = weigh(stage, self.evidence, Blame(self.step))
        findings.notes += self.recorder.notes(inputs)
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
        fatal_signal = verdict.fatal_signal(stage, ended.code)
        usage = Usage(
            cpu_secs=round(ended.cpu_secs, 3),
            peak_rss_bytes=ended.peak_rss,
            peak_gpu_bytes=max(0, self.gpu_peak - gpu_before[0]) if gpu_before else None,
        )
        return record.model_copy(
            update={
                **record_fields(self.evidence, findings, context.store.name(self.folder / "artifacts")),
                "status": status,
                "reason": reason and context.redactor.text(reason),
                "only_faults": status == "failed" and reason == faults.headline(findings.faults),
                "ended_early": status == "failed" and verdict.ended_early(ended, self.evidence),
                "secs": round(secs, 3),
                "exit_code": ended.code if ended.code is not None and ended.code >= 0 else None,
                "signal": causes.signal_name(fatal_signal) if fatal_signal else None,
                "stderr": stderr,
                "stacks": self.stacks[: limits.STDERR_BYTES],
                "progress": {} if status == "ok" else self.evidence.progress,
                "usage": usage,
                "inputs": inputs.on_top_of(record.inputs),
                "artifacts": _artifacts(context, self.folder),
            }
        )

    def _start(self) -> None:
        stdout, stderr = self.stdout.feed, self.stderr.feed
        artifacts, secrets = self.folder / "artifacts", self.context.redactor.values
        if self.waiting:
            self.waiting.hand_over(self.env)
            self.supervisor.release(stdout, stderr, artifacts=artifacts, secrets=secrets)
        else:
            folder = self.context.audit.folder
            self.supervisor.start(self.argv, folder, self.env, stdout, stderr, artifacts=artifacts, secrets=secrets)

    def _so_far(self, record: Record) -> Record:
        findings = weigh(self.step.stage, self.evidence, Blame(self.step))
        fields = record_fields(self.evidence, findings, self.context.store.name(self.folder / "artifacts"))
        return record.model_copy(update={name: fields[name] for name in _FOUND_SO_FAR})

    def _take_summary(self, text: bytes) -> None:
        if text.lstrip().startswith(b"{"):  # the prefix may also turn up in prose
            self.evidence.take_metrics(text, f"stdout after {self.step.stage.metrics_from!r}")

    def _watch(self, began: float, on_progress: OnProgress, savers: list[Saver]) -> Exit:
        last_report = began
        while not (ended := self.supervisor.poll(_TICK_SECONDS)):
            self.recorder.poll()
            for tail in self.tails:
                # A slice at a time, so that a flood of reports cannot starve the deadlines.
                if tail.read(most=1 << 18):
                    last_report = time.monotonic()
            for saver in savers:
                saver.save_if_due()
            if gpu := machine.gpu_memory():
                self.gpu_peak = max(self.gpu_peak, gpu[0])
            on_progress(self.evidence.progress)
            if not self.stopped:
                self._stop_if_due(began, last_report)
        was_signalled = ended.code is not None and (-ended.code in STOPPING or ended.code - 128 in STOPPING)
        if was_signalled and not self.stopped:
            time.sleep(0.3)  # a scheduler signals the stage and the runner at nearly the same time
        # A stage that traps the signal may exit 0 without having finished.
        self.stopped = self.stopped or self._interruption()
        return ended

    def _stop_if_due(self, began: float, last_report: float) -> None:
        if self.storage_error:
            self.stopped = ("interrupted", str(self.storage_error))
        elif why := self._passed_limit(began, last_report):
            last_seen = f"; last seen at {figures(self.evidence.progress)}" if self.evidence.progress else ""
            self.stopped = ("timeout", why + last_seen)
            self._save_stacks()
        else:
            self.stopped = self._interruption()
        if self.stopped:
            self.supervisor.stop()

    def _passed_limit(self, began: float, last_report: float) -> str | None:
        stage, now = self.step.stage, time.monotonic()
        quiet = now - max(last_report, self.stdout.last_output, self.stderr.last_output)
        if stage.timeout and now - began > stage.timeout:
            return f"still running after its timeout of {duration(stage.timeout)}"
        if stage.stall_timeout and quiet > stage.stall_timeout:
            return f"stalled: no output and no progress for {duration(stage.stall_timeout)}"
        if now > self.context.deadline:
            return f"stopped by the job's deadline of {duration(self.context.audit.job.timeout or 0)}"
        return None

    def _interruption(self) -> Ending | None:
        number = self.context.interruption.number
        if not number:
            return None
        return "interrupted", f"the runner got {causes.signal_name(number)}; continue with --resume"

    def _save_stacks(self) -> None:
        with suppress(OSError):  # the kill must follow, whatever the stage did to its files
            dumped = tree.stacks(self.supervisor.processes(), str(self.channels.stacks))
            if dumped:
                last = f"Last reported: {figures(self.evidence.progress)}\n\n" if self.evidence.progress else ""
                self.stacks = self.context.redactor.text(last + dumped)
                AppendedFile(self.folder / "artifacts/stacks.txt").write(self.stacks.encode())

    def _save_inputs_so_far(self) -> None:
        """If the runner is killed, they tell whether the next attempt may continue this one's work."""
        inputs = self.recorder.inputs(has_ended=False)
        write_atomically(self.folder / _INPUTS_SO_FAR, inputs.model_dump_json().encode())

    def _read_the_rest(self) -> None:
        self.stdout.flush()
        self.stderr.flush()
        for tail in self.tails:
            while not self.evidence.refusal and tail.read(most=1 << 20):
                pass
            tail.read(most=4 * limits.REPORTED_BYTES)
            tail.lines.flush()
        if self.summaries:
            self.summaries.flush()


def _rewritten(folder: Path) -> list[str]:
    """The files that changed under the attempt in this folder."""
    with suppress(OSError, ValueError):
        if inputs := Record.model_validate_json((folder / "record.json").read_bytes()).inputs:
            return inputs.rewritten
    return []


def _artifacts(context: RunContext, folder: Path) -> list[str]:
    files = artifacts.clean(folder / "artifacts", context.redactor)
    return sorted(context.redactor.text(context.store.name(path)) for path in files)[:_LISTED_ARTIFACTS]


def recover(context: RunContext, name: str, step: Step | None, record: Record) -> Record:
    """The record of an attempt whose runner was killed, from what reached its folder."""
    folder = context.store.attempt_folder(name, record.attempt)
    fields: dict[str, Any] = {"status": "interrupted", "reason": ABANDONED, "artifacts": _artifacts(context, folder)}
    with suppress(OSError), (folder / "stderr.log").open("rb") as log:
        log.seek(max(0, log.seek(0, os.SEEK_END) - limits.STDERR_BYTES))
        fields["stderr"] = last_text(log.read())
    with suppress(OSError, ValueError):
        fields["inputs"] = Inputs.model_validate_json((folder / _INPUTS_SO_FAR).read_bytes()).on_top_of(record.inputs)
    if step:  # else the job no longer has this stage
        evidence = Evidence(context.redactor)
        Tail(folder / JOURNAL, evidence.take_event).read()
        findings = weigh(step.stage, evidence, Blame(step))
        fields |= record_fields(evidence, findings, context.store.name(folder / "artifacts"))
    return record.model_copy(update=fields)

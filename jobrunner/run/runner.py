"""The loop over a job's stages."""

import math
import os
import shlex
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from .. import __version__
from ..base import digests, machine, signals
from ..base.errors import UserError
from ..base.redact import Redactor
from ..job import fingerprint
from ..job.loader import Audit, Step
from ..records.results import ClaimRecord, Record, Results, Status, UpstreamRecord
from ..records.store import Store
from . import claims, launch, plan
from .attempt import Attempt, Surroundings, recover
from .process import Supervisor


class Observer:
    """Told what a run does. Each method is called after results.json has been saved."""

    def job_started(self, results: Results, folder: Path, names: Sequence[str]) -> None: ...

    def stage_started(self, name: str, record: Record) -> None: ...

    def stage_progressed(self, name: str, figures: dict[str, Any]) -> None: ...

    def stage_ended(self, name: str, record: Record) -> None: ...

    def job_ended(self, results: Results, folder: Path) -> None: ...


@dataclass(frozen=True)
class Outcome:
    results: Results
    exit_code: int


def redactor_for(audit: Audit) -> Redactor:
    environments = [os.environ, audit.job.env, *(step.stage.env for step in audit.steps)]
    urls = [
        audit.upstream.spec if audit.upstream else "",
        *(url for step in audit.steps for url in step.mentions.remote),
    ]
    return Redactor(environments, audit.job.secrets, " ".join(urls))


def run(
    audit: Audit,
    folder: Path,
    selection: plan.Selection,
    *,
    fail_on: str = "any",
    command: Sequence[str] = (),
    observers: Sequence[Observer] = (),
) -> Outcome:
    """`command`, with `--only NAME` added, is recorded as the way to rerun each stage."""
    selection.check(audit.steps)
    deadline = time.monotonic() + (audit.job.timeout or math.inf)
    with ExitStack() as stack:
        interruption = stack.enter_context(signals.deferred())
        store = stack.enter_context(closing(Store(folder)))
        supervisor = stack.enter_context(closing(Supervisor()))
        around = Surroundings(audit, store, supervisor, redactor_for(audit), interruption, deadline)
        job = _Run(around, selection, command, observers)
        steps = plan.to_run(audit.steps, selection, job.results.stages, job.is_usable)
        job.start(steps)
        _prefetch(audit, steps[1:], stack)
        for step in steps:
            if not interruption.number:
                job.run_step(step)
        job.finish()
    if interruption.number:
        return Outcome(job.results, 128 + interruption.number)
    judged = {*selection.asked(audit.steps), *(step.name for step in steps)}
    return Outcome(
        job.results, plan.exit_code([s for s in audit.steps if s.name in judged], job.results.stages, fail_on)
    )


def _prefetch(audit: Audit, later: Sequence[Step], stack: ExitStack) -> None:
    """Download while earlier stages run. A failure is left for the stage that needs the file to report."""
    if urls := sorted({url for step in later for url in step.mentions.remote if url.startswith("hf://")}):
        argv = [sys.executable, "-P", "-m", "jobrunner.sources.hub", *urls]
        env = {**os.environ, **audit.job.env, "JOBRUNNER_CACHE": str(machine.cache_folder())}
        stack.enter_context(closing(Supervisor())).start(argv, audit.folder, env, lambda _: None, lambda _: None)


class _Run:
    def __init__(
        self, around: Surroundings, selection: plan.Selection, command: Sequence[str], observers: Sequence[Observer]
    ) -> None:
        self.around, self.selection, self.command, self.observers = around, selection, command, observers
        self.steps = {step.name: step for step in around.audit.steps}
        upstream = around.audit.upstream
        try:
            is_local = upstream is not None and upstream.kind == "local"
            self.local_digest = digests.of_local(Path(upstream.location)) if upstream and is_local else None
            self.fingerprints = fingerprint.fingerprints(around.audit, self.local_digest)
        except OSError as error:
            raise UserError(f"cannot read {error.filename}: {error.strerror}") from None
        self.results = self._continue(around.store.load())
        is_warm = any(any(Path(cache).glob("*")) for cache in launch.compile_caches().values())
        self.compile_cache: Literal["cold", "warm"] = "warm" if is_warm else "cold"

    def _continue(self, earlier: Results | None) -> Results:
        audit, redactor = self.around.audit, self.around.redactor
        name, spec = redactor.text(audit.job.name), redactor.text(audit.upstream.spec) if audit.upstream else None
        results = earlier or Results(job=name, upstream=UpstreamRecord(spec=spec) if spec else None)
        held = results.upstream.spec if results.upstream else None
        moved = results.upstream and self.local_digest and results.upstream.local_digest == self.local_digest
        if results.job != name or (held != spec and not moved):
            raise UserError(
                f"{self.around.store.folder} holds the results of {results.job} on {held or 'no upstream'}, "
                f"not of {name} on {spec or 'no upstream'}; choose another folder with --out"
            )
        if results.upstream and spec and audit.upstream:
            results.upstream.spec, results.upstream.local_digest = spec, self.local_digest
            if audit.upstream.kind == "git":
                results.sha = audit.upstream.pin
            elif audit.upstream.kind == "index":
                results.upstream.version = results.upstream.version or audit.upstream.pin
        records = results.removed_stages | results.stages
        results.stages = {name: self._refreshed(step, records.pop(name, Record())) for name, step in self.steps.items()}
        results.removed_stages = {name: record for name, record in records.items() if record.attempt}
        results.description = audit.job.description and redactor.text(audit.job.description)
        results.jobrunner = __version__
        return results

    def _refreshed(self, step: Step, record: Record) -> Record:
        if record.status == "running":
            record = recover(self.around, step, record)
        stale = record.started is not None and record.fingerprint != self.fingerprints[step.name]
        return record.model_copy(update={"stale": stale})

    def is_usable(self, name: str) -> bool:
        return self.steps[name].uses != "install" or launch.environment_of(self.results.stages[name]) is not None

    def start(self, steps: Sequence[Step]) -> None:
        names, records = dict.fromkeys(step.name for step in steps), self.results.stages
        was_cut_short = self.results.started is not None and self.results.status in ("running", "interrupted")
        for name, record in records.items():
            if name in names and record.started is None:
                records[name] = Record(attempt=record.attempt, history=record.history)
            elif name not in names and record.status == "pending" and not was_cut_short:
                option = "--skip" if name in self.selection.skip else "--only"
                records[name] = Record(status="skipped", reason=f"left out by {option}")
        self.results.status, self.results.finished = "running", None
        if self.results.started is None or len(names) == len(records):
            self.results.started = time.time()
        self._save()
        for observer in self.observers:
            observer.job_started(self.results, self.around.store.folder, list(names))

    def finish(self) -> None:
        interrupted = self.around.interruption.number
        self.results.status = "interrupted" if interrupted else plan.job_status(self.results.stages)
        self.results.finished = time.time()
        self._save()
        for observer in self.observers:
            observer.job_ended(self.results, self.around.store.folder)

    def run_step(self, step: Step) -> None:
        if obstacle := self._obstacle(step):
            self._end(step, self._next_record(step, "blocked", reason=obstacle))
            return
        continuing = self.selection.resume
        for _ in range(step.stage.retries + 1):
            status = self._attempt(step, continuing).status
            continuing = False
            if (
                status in ("ok", "skipped")
                or self.around.interruption.number
                or time.monotonic() > self.around.deadline
            ):
                break

    def _obstacle(self, step: Step) -> str | None:
        for need in step.needs:
            record = self.results.stages[need]
            if record.status != "ok" or record.stale:
                return f"needs {need}, which is {'stale' if record.status == 'ok' else record.status}"
            if not self.is_usable(need):
                return f"needs {need}, whose environment is not on this machine"
        return "the job's deadline passed before it could start" if time.monotonic() > self.around.deadline else None

    def _next_record(self, step: Step, status: Status, **fields: Any) -> Record:
        last = self.results.stages[step.name]
        rerun = shlex.join([*self.command, "--only", step.name]) if self.command else None
        return Record(
            **{"attempt": last.attempt, **fields},
            status=status,
            uses=step.uses,
            rerun=rerun and self.around.redactor.text(rerun),
            history=self.around.store.archive(step.name, last),
        )

    def _attempt(self, step: Step, continuing: bool) -> Record:
        store, last = self.around.store, self.results.stages[step.name]
        is_same_work = fingerprint.same_work(last.fingerprint or "", self.fingerprints[step.name])
        unfinished = continuing and is_same_work and last.status in ("interrupted", "timeout", "crashed")
        previous = store.attempt_folder(step.name, last.attempt) / "artifacts"
        number = store.new_attempt(step.name, last.attempt)
        attempt = Attempt(self.around, step, number)
        record = self.results.stages[step.name] = self._next_record(
            step,
            "running",
            attempt=number,
            started=time.time(),
            logs=attempt.logs,
            machine=machine.describe(),
            compile_cache=self.compile_cache,
            settings=self.around.redactor.value(fingerprint.settings(self.around.audit, step)),
            fingerprint=self.fingerprints[step.name],
        )
        self._save()
        for observer in self.observers:
            observer.stage_started(step.name, record)

        def on_progress(figures: dict[str, Any]) -> None:
            for observer in self.observers:
                observer.stage_progressed(step.name, figures)

        environment = launch.environment_of(self.results.stages[step.install]) if step.install else None
        # Work done on other hardware or another torch is not this attempt's to continue.
        resumable = unfinished and previous.is_dir() and last.machine == record.machine
        record = attempt.run(record, environment, previous if resumable else None, on_progress)
        if step.uses == "install" and self.results.upstream and (found := record.info.get("environment")):
            self.results.sha = found["sha"]
            self.results.upstream.version, self.results.upstream.digest = found["version"], found["digest"]
        if attempt.storage_error:
            self.results.status = "interrupted"
        self._end(step, record)
        if attempt.storage_error:
            raise attempt.storage_error
        return record

    def _end(self, step: Step, record: Record) -> None:
        self.results.stages[step.name] = record
        self._save()
        for observer in self.observers:
            observer.stage_ended(step.name, record)

    def _save(self) -> None:
        judged = (claims.judge(claim, self.results.stages) for claim in self.around.audit.job.claims)
        self.results.claims = [ClaimRecord(**self.around.redactor.value(claim.model_dump())) for claim in judged]
        self.around.store.save(self.results)

"""The loop over a job's stages, which keeps results.json true after each step."""

import json
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from ..base import machine
from ..base.errors import StorageError
from ..job import fingerprint
from ..job.loader import Step
from ..records.results import ClaimRecord, Record, Status
from . import claims, earlier_faults, findings, launch, plan, rerun, staleness
from .attempt import Attempt
from .context import RunContext
from .environments import Environments
from .inputs.products import Products
from .inputs.signatures import Checker
from .observer import Observer
from .opening import open_results
from .recipe.keeper import Keeper


class StageLoop:
    def __init__(
        self, context: RunContext, selection: plan.Selection, command: Sequence[str], observers: Sequence[Observer]
    ) -> None:
        self._context, self._selection, self._command, self._observers = context, selection, command, observers
        self._steps = {step.name: step for step in context.audit.steps}
        self._needed = {need for step in context.audit.steps for need in step.needs}
        local_digest = staleness.local_digest(context.audit)
        self._fingerprints = fingerprint.fingerprints(context.audit, local_digest)
        self.results = open_results(context, local_digest)
        self._records = self.results.stages
        self._environments = Environments(context.audit.steps, self._records)
        self._products = Products(context.scope)
        self._keeper = Keeper(context, local_digest)
        is_warm = any(any(Path(cache).glob("*")) for cache in launch.compile_caches().values())
        self._compile_cache: Literal["cold", "warm"] = "warm" if is_warm else "cold"
        self._mark_stale()
        #: The stages that this run has yet to run, and those that it has run or found blocked.
        self.waiting = self._plan(selection)
        self.ran: set[str] = set()

    def start(self) -> None:
        names = dict.fromkeys(step.name for step in self.waiting)
        was_cut_short = self.results.started is not None and self.results.status in ("running", "interrupted")
        for name, record in self._records.items():
            if name in names and record.started is None:
                self._records[name] = Record(
                    attempt=record.attempt, history=record.history, earlier_faults=record.earlier_faults
                )
            elif name not in names and record.status == "pending" and not was_cut_short:
                option = "--skip" if name in self._selection.skip else "--only"
                self._records[name] = Record(status="skipped", reason=f"left out by {option}")
        self.results.status, self.results.finished = "running", None
        if self.results.started is None or len(names) == len(self._records):
            self.results.started = time.time()
        self._keeper.keep_job()
        self.results.recipe = self._keeper.recipe
        self._save()
        for observer in self._observers:
            observer.job_started(self.results, self._context.store.folder, list(names))

    def run_next(self) -> None:
        step = self.waiting.pop(0)
        stale_before = self._stale_stages()
        if step.install and self._may_rebuild_for(step):
            self._run(self._steps[step.install])
        self._run(step)
        if self._selection.stops_at_failure and not self._records[step.name].is_acceptable:
            self._leave_the_rest()
        elif self._stale_stages() - stale_before:
            self._extend_plan(step)

    def _leave_the_rest(self) -> None:
        for step in self.waiting:
            if self._records[step.name].status == "pending":
                self._records[step.name] = Record(status="skipped", reason="left out by --stop-at-first-fault")
        self.waiting = []

    def finish(self) -> None:
        self._mark_stale()
        self.results.status = "interrupted" if self._context.interruption.number else plan.job_status(self._records)
        self.results.finished = time.time()
        self._save()
        for observer in self._observers:
            observer.job_ended(self.results, self._context.store.folder)

    def _plan(self, selection: plan.Selection) -> list[Step]:
        environments = self._environments
        steps = self._context.audit.steps
        return plan.to_run(steps, selection, self._records, environments.is_usable, environments.adders_before)

    def _extend_plan(self, last: Step) -> None:
        """Add the later stages that have just gone stale, if they are asked for or needed."""
        names = list(self._steps)
        later = names[names.index(last.name) + 1 :]
        wanted = {step.name for step in self.waiting}
        wanted |= self._stale_stages() & set(self._selection.asked(self._context.audit.steps)) & set(later)
        if wanted:
            planned = self._plan(plan.Selection(only=tuple(wanted), skip=self._selection.skip))
            self.waiting = [step for step in planned if step.name in later]

    def _mark_stale(self) -> None:
        reasons = staleness.reasons(self._context.audit, self._records, self._fingerprints)
        for name, record in self._records.items():
            why = reasons.get(name)
            if (record.stale, record.stale_because) != (bool(why), why):
                self._records[name] = record.model_copy(update={"stale": bool(why), "stale_because": why})

    def _stale_stages(self) -> set[str]:
        return {name for name, record in self._records.items() if record.stale}

    def _may_rebuild_for(self, step: Step) -> bool:
        if step.install in self._selection.skip or self._unmet_need(step):
            return False
        return self._environments.must_be_rebuilt_for(step) or self._environments.of(step) is None

    def _run(self, step: Step) -> None:
        self.ran.add(step.name)
        if obstacle := self._unmet_need(step) or self._obstacle(step):
            self._context.head_starts.drop(step)
            self._end(step, self._next_record(step, "blocked", reason=obstacle))
            return
        for tried in range(step.stage.retries + 1):
            record = self._attempt(step, may_continue=self._selection.resume and tried == 0)
            if record.is_acceptable or self._context.interruption.number or self._is_past_deadline():
                return

    def _is_past_deadline(self) -> bool:
        return time.monotonic() > self._context.deadline

    def _unmet_need(self, step: Step) -> str | None:
        for need in step.needs:
            record = self._records[need]
            if record.status != "ok":
                return f"needs {need}, which is {record.status}"
            # One that went stale since this run ran it does not block: this stage will be stale with it.
            if record.stale and need not in self.ran:
                return f"needs {need}, which is stale"
        return None

    def _obstacle(self, step: Step) -> str | None:
        for need in step.needs:
            if not self._environments.is_usable(need):
                return f"needs {need}, whose environment has been changed or is not on this machine"
        if self._environments.must_be_rebuilt_for(step):
            return f"needs {step.install}, whose environment another stage has changed"
        if self._is_past_deadline():
            return "the job's deadline passed before it could start"
        return None

    def _next_record(self, step: Step, status: Status, **fields: Any) -> Record:
        last = self._records[step.name]
        command = rerun.command(self._command, step.name) if self._command else None
        return Record(
            **{"attempt": last.attempt, **fields},
            status=status,
            uses=step.uses,
            rerun=command and self._context.redactor.text(command),
            earlier_faults=earlier_faults.handed_on(last),
            history=self._context.store.archive(step.name, last),
        )

    def _unfinished_work(self, step: Step) -> Path | None:
        """The artifacts of the last attempt, if the next may go on from them."""
        last = self._records[step.name]
        artifacts = self._context.store.attempt_folder(step.name, last.attempt) / "artifacts"
        # Work done on other hardware or another torch is not this attempt's to continue.
        if not (last.can_be_continued and artifacts.is_dir() and last.machine == machine.describe()):
            return None
        if not fingerprint.same_work(last.fingerprint or "", self._fingerprints[step.name]):
            return None
        checker = Checker(self._context.scope.job_folder)
        return None if staleness.changed_input(step, last, self._records, checker) else artifacts

    def _attempt(self, step: Step, may_continue: bool) -> Record:
        context, last = self._context, self._records[step.name]
        previous = self._unfinished_work(step) if may_continue else None
        environment = self._environments.of(step)
        if environment:
            environment.remember_files()
        number = context.store.new_attempt(step.name, last.attempt)
        facts = environment.facts if environment else None
        head_start = context.head_starts.take(step, environment)
        attempt = Attempt(context, step, number, facts, previous, head_start)
        attempt.env["JOBRUNNER_INSTALLS"] = json.dumps(self._environments.needed_by(step))
        inputs = attempt.declared_inputs().on_top_of(last.inputs if previous else None)
        changers = environment.changes.keys() - {step.name} if environment else set()
        inputs.stages = {name: self._fingerprints[name] for name in sorted(changers)}
        inputs.stages |= {need: staleness.version(self._records[need]) for need in step.needs}
        record = self._records[step.name] = self._next_record(
            step,
            "running",
            attempt=number,
            started=time.time(),
            logs=attempt.logs,
            machine=machine.describe(),
            compile_cache=self._compile_cache,
            settings=context.redactor.value(fingerprint.settings(context.audit, step)),
            fingerprint=self._fingerprints[step.name],
            inputs=inputs,
        )
        self._save()
        for observer in self._observers:
            observer.stage_started(step.name, record)

        # Only beside a stage that is itself still importing, so that nothing that it times is disturbed.
        if step.is_builtin and step.uses != "install" and not head_start and not (environment and environment.changes):
            context.head_starts.give(self.waiting, step.install, facts)

        def on_progress(figures: dict[str, Any]) -> None:
            if step.uses == "install" and (built := attempt.evidence.info.get("environment")):
                context.head_starts.give(self.waiting, step.name, built)
            for observer in self._observers:
                observer.stage_progressed(step.name, figures)

        def on_failures(so_far: Record) -> None:
            self._records[step.name] = earlier_faults.settled(so_far)
            self._save()

        record = self._environments.stage_ended(step, environment, attempt.run(record, on_progress, on_failures))
        record = earlier_faults.settled(record)
        record.notes += findings.changes_of_kind(last, record)
        if step.uses == "install" and not step.params.get("upstream"):
            self._describe_upstream(record)
        if attempt.storage_error:
            self.results.status = "interrupted"
        else:
            with suppress(StorageError):  # the record is worth more, and `reproduce` says what it lacks
                record.recipe = self._keeper.keep_stage(step, record, attempt.recorder.used)
        may_affect_others = self._products.stage_ended(step.name, record, self._records)
        self._end(step, record, may_affect_others)
        if attempt.storage_error:
            raise attempt.storage_error
        return record

    def _describe_upstream(self, install: Record) -> None:
        facts = install.info.get("environment")
        if facts and self.results.upstream:
            self.results.sha = facts["sha"]
            self.results.upstream.version, self.results.upstream.digest = facts["version"], facts["digest"]

    def _end(self, step: Step, record: Record, may_affect_others: bool = False) -> None:
        self._records[step.name] = record
        if may_affect_others or step.name in self._needed:
            self._mark_stale()
        self._save()
        for observer in self._observers:
            observer.stage_ended(step.name, self._records[step.name])

    def _save(self) -> None:
        judged = (claims.judge(claim, self._records) for claim in self._context.audit.job.claims)
        self.results.claims = [ClaimRecord(**self._context.redactor.value(claim.model_dump())) for claim in judged]
        self.results.narrowed = self.results.narrowing
        self._context.store.save(self.results)

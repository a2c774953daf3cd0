"""The rounds of a suite whose job asks for workers.

1. Shared among the workers.
2. In one worker on a quiet machine: the `alone` tests, and known failures.
3. In pytest's own order: up to the last failure, or to the end if the rounds before left a doubt.

Workers shuffle the tests, so a new failure counts only once it shows in order. A pass is not tried again.
"""

from jobrunner.api import Context
from jobrunner.base import patterns

from . import Params, parallel
from .in_order import Limit
from .messages import Collection, Outcome
from .parallel import Assignment
from .plan import SuiteRun
from .rounds import Round
from .session import Setup
from .workplace import Workplace

# With less than this in all, it costs little to rule out what workers can hide.
_QUICK_SECS = 10.0


class SuiteRunWithWorkers(SuiteRun):
    def __init__(self, params: Params, workplace: Workplace, setup: Setup, ctx: Context, workers: int) -> None:
        super().__init__(params, workplace, setup, ctx)
        self._most_workers = workers
        self._workers = 1
        self._needs_whole_run = False

    def run(self) -> None:
        self._share()
        settled = set() if self._needs_whole_run else self._run_quietly()
        if not self._needs_whole_run:
            self._confirm_failures(settled)
        if self._needs_whole_run:
            super().run()
        self._say_what_workers_did()

    def _share(self) -> None:
        def on_outcome(outcome: Outcome) -> None:
            self.ledger.record(outcome)
            if self._params.stop_at_first_fault and self._setup.is_new_failure(outcome):
                self._needs_whole_run = True  # which ends at this failure, unless the test passes there

        self._weigh_part(parallel.share(self._setup, self._assign_shares, on_outcome, lambda: self._needs_whole_run))
        if self.ledger.secs < _QUICK_SECS:
            self._needs_whole_run = True

    def _assign_shares(self, collection: Collection) -> Assignment:
        hooks = collection.loop_hooks + ([] if self._params.workers_despite_hooks else collection.end_hooks)
        if hooks:
            self._doubt(f"the session is judged as a whole, by {', '.join(hooks)}")
            return Assignment([], 1)
        self.collection = collection
        self.ledger.expect(collection)
        alone = {name for pattern in self._params.alone for name in patterns.select(collection.names, pattern)}
        names = [name for name in collection.names if name not in alone]
        if len(names) < 2:
            return Assignment([], 1)
        self._workers = min(self._most_workers, len(names))
        return Assignment(names, self._workers)

    def _run_quietly(self) -> set[str]:
        """Returns the known failures that failed here too, which need no run in order."""
        known = {
            failure.name for failure in self.ledger.unconfirmed_failures() if self._setup.is_known_failure(failure)
        }
        names = [name for name in self.collection.names if name in known or name not in self.ledger.outcomes]
        if not names:
            return set()
        quiet = parallel.run_in_one_worker(self._setup, self.collection, names, self.ledger.record)
        self._weigh_part(quiet)
        return {name for name, outcome in quiet.outcomes.items() if self._setup.is_known_failure(outcome)}

    def _confirm_failures(self, settled: set[str]) -> None:
        suspects = {failure.name for failure in self.ledger.unconfirmed_failures()} - settled
        if suspects or any(map(self._setup.is_new_failure, self.collection.uncollected)):
            digest = self.collection.digest
            limit = Limit(until_run=frozenset(suspects), until_fault=self._params.stop_at_first_fault)
            part = self._run_in_order(limit)
            if part.was_cut_short and not self.was_stopped_at_fault:
                if self.collection.digest != digest:
                    part.add_trouble(parallel.UNSTABLE)
                self._weigh_part(part)
        else:
            for outcome in self.collection.uncollected:
                self.ledger.confirm(outcome)

    def _weigh_part(self, part: Round) -> None:
        """A session that ran a part of the suite may have failed only because the rest was missing."""
        self.strays |= part.strays
        if not part.collection:
            self._needs_whole_run = True  # which will say what is wrong, if anything is
        for check, detail in part.troubles.items():
            self._doubt(detail if detail == parallel.UNSTABLE else f"a part of it had failed `{check}`: {detail}")

    def _doubt(self, why: str) -> None:
        if not self._needs_whole_run:
            self._ctx.note(f"the whole suite ran in one process: {why}")
        self._needs_whole_run = True

    def _say_what_workers_did(self) -> None:
        outcomes = self.ledger.outcomes.values()
        unconfirmed = sum(not outcome.confirmed for outcome in outcomes)
        if unconfirmed and self._workers > 1:
            self._ctx.info("workers", self._workers)
            self._ctx.note(
                f"{unconfirmed:,} of the tests ran only in workers, which can hide a failure that depends on the "
                "tests before it. Without `workers`, the suite runs in pytest's own order"
            )
        if flaky := [outcome for outcome in outcomes if outcome.outcome == "flaky"]:
            example = next((outcome for outcome in flaky if outcome.kind), flaky[0])  # a crash before an assertion
            self._ctx.note(
                f"{len(flaky):,} flaky: failed in a worker, then passed in pytest's own order, "
                f"such as {example.name} ({example.headline}). List tests that time the machine under `alone`"
            )

"""The rounds in which a suite is run: as few as give plain pytest's verdict. docs/pytest.md has the reasons.

1. In pytest's own order, while the suite is quick. That is often all. It is left out if workers are wanted at once.
2. Shared among workers.
3. In one worker on a quiet machine: the `alone` tests, and known failures.
4. In pytest's own order again: up to the last failure, or to the end if the rounds before left a doubt.
"""

from collections.abc import Callable
from dataclasses import replace

import pytest

from jobrunner.api import Context, Failed
from jobrunner.base import patterns

from . import Params, in_order, parallel, schedule
from .in_order import Limit
from .ledger import Ledger, read_unfinished
from .messages import Collection, Outcome
from .parallel import Assignment
from .rounds import Round
from .session import Setup
from .workplace import Workplace

# Fewer than this for each worker, and starting it costs more than it saves.
_TESTS_PER_WORKER = 25


class SuiteRun:
    """After `run`, the ledger has each test's outcome, and `troubles` has what else went wrong."""

    #: The latest, once there is one.
    collection: Collection

    def __init__(self, params: Params, workplace: Workplace, setup: Setup, ctx: Context) -> None:
        self.ledger = Ledger(ctx)
        self.troubles: dict[str, str] = {}
        self.strays: set[str] = set()
        self.workers = 1
        self.was_stopped_at_fault = False
        self._params = params
        self._workplace = workplace
        self._setup = setup
        self._ctx = ctx
        self._unfinished = read_unfinished(ctx.previous) if ctx.previous else None
        self._digest: str | None = None
        self._is_resumed = False
        self._needs_whole_run = False

    def run(self) -> None:
        if not self._starts_with_workers():
            first = self._run_in_order(self._limit_first_round)
            if not first.was_cut_short or self.was_stopped_at_fault:
                return
        if not self._needs_whole_run:
            self._share_among_workers()
        if self.ledger.secs() < schedule.QUICK_SECS and not self._is_resumed:
            self._needs_whole_run = True
        settled = set() if self._needs_whole_run else self._run_quietly()
        if not self._needs_whole_run:
            self._confirm_failures(settled)
        if self._needs_whole_run:
            self._run_again_in_order(lambda _: Limit())

    def _starts_with_workers(self) -> bool:
        if self._unfinished:
            return True
        if self._params.workers:
            return self._params.workers > 1
        return self._workplace.is_on_gpu

    def _count_workers(self, tests: int) -> int:
        return self._params.workers or max(1, min(self._workplace.most_workers(), tests // _TESTS_PER_WORKER))

    def _hooks_needing_one_process(self, collection: Collection) -> list[str]:
        if self._params.workers_despite_hooks:
            return collection.loop_hooks
        return collection.loop_hooks + collection.end_hooks

    def _limit_first_round(self, collection: Collection) -> Limit:
        if self._hooks_needing_one_process(collection):
            return Limit()
        return Limit(while_quick=self._count_workers(len(collection.names)) > 1)

    def _share_among_workers(self) -> None:
        self._workplace.prepare_to_fork()
        collectors = 1 if self._params.workers == 1 else 2

        def on_outcome(outcome: Outcome) -> None:
            self.ledger.record(outcome)
            if self._params.stop_at_first_fault and self._setup.is_new_failure(outcome):
                self._needs_whole_run = True  # which ends at this failure, unless the test passes there

        shared = parallel.share(self._setup, self._assign_shares, on_outcome, collectors, lambda: self._needs_whole_run)
        self._weigh_part(shared)

    def _assign_shares(self, collection: Collection) -> Assignment:
        hooks = self._hooks_needing_one_process(collection)
        if hooks:
            self._doubt(f"the session is judged as a whole, by {', '.join(hooks)}")
        elif self._digest not in (None, collection.digest):
            self._doubt(parallel.UNSTABLE)
        else:
            self._adopt(collection)
            self._carry_over()
            alone = {name for pattern in self._params.alone for name in patterns.select(collection.names, pattern)}
            names = [name for name in collection.names if name not in self.ledger.outcomes and name not in alone]
            self.workers = self._count_workers(len(names))
            if self.workers > 1 or self.ledger.outcomes:
                return Assignment(names, self.workers)
            self._needs_whole_run = True
        return Assignment([], 1)

    def _carry_over(self) -> None:
        if not self._unfinished:
            return
        if self._unfinished.digest != self._digest:
            self._ctx.note("no outcome is carried over: the attempt before had other tests, or other ids for them")
            return
        for name in self.collection.names:
            outcome = self._unfinished.outcomes.get(name)
            # A known failure runs again, since it may have come with trouble that is not known.
            if outcome and not self._setup.is_known_failure(outcome):
                self.ledger.record(outcome)
        self._is_resumed = True
        self._ctx.note(f"{len(self.ledger.outcomes):,} outcomes are carried over from the attempt before")

    def _run_quietly(self) -> set[str]:
        """Returns the known failures that failed here too. Whether they also would in order changes no verdict."""
        known = {
            failure.name for failure in self.ledger.unconfirmed_failures() if self._setup.is_known_failure(failure)
        }
        names = [name for name in self.collection.names if name in known or name not in self.ledger.outcomes]
        if not names:
            return set()

        def on_outcome(outcome: Outcome) -> None:
            if outcome.failed or outcome.name not in known:  # only a pass in pytest's own order clears a failure
                self.ledger.record(outcome)

        quiet = parallel.run_in_one_worker(self._setup, self.collection, names, on_outcome)
        self._weigh_part(quiet)
        return {name for name, outcome in quiet.outcomes.items() if self._setup.is_known_failure(outcome)}

    def _confirm_failures(self, settled: set[str]) -> None:
        suspects = {failure.name for failure in self.ledger.unconfirmed_failures()} - settled
        has_new_error = any(map(self._setup.is_new_failure, self.collection.uncollected))
        if not suspects and not has_new_error:
            for outcome in self.collection.uncollected:
                self.ledger.confirm(outcome)
            return

        def up_to_last_suspect(collection: Collection) -> Limit:
            if collection.digest != self._digest or collection.end_hooks:  # a hook may forgive the failures
                return Limit()
            return Limit(tests=len(_up_to_last(collection.names, suspects)))

        self._run_again_in_order(up_to_last_suspect)

    def _run_again_in_order(self, choose_limit: Callable[[Collection], Limit]) -> None:
        print("\nNow in one process, in pytest's own order.")
        if self.ledger.outcomes:
            self._setup = replace(self._setup, checkout=self._workplace.fresh_checkout())
        self._run_in_order(choose_limit)

    def _run_in_order(self, choose_limit: Callable[[Collection], Limit]) -> Round:
        def on_collected(collection: Collection) -> Limit:
            limit = choose_limit(collection)
            self._adopt(collection)
            for outcome in collection.uncollected:
                self.ledger.confirm(outcome)
            if self._is_ended_by(collection.uncollected):
                return Limit(tests=0)
            return replace(limit, until_fault=self._may_stop_at_fault())

        current = in_order.run(self._setup, on_collected, self.ledger.confirm)
        if not current.collection:
            current = self._try_with_all_plugins(current, on_collected)
        is_unfinished = current.was_cut_short or current.was_broken_off
        if is_unfinished and self._is_ended_by([*self.collection.uncollected, *current.outcomes.values()]):
            self.was_stopped_at_fault = True
            self.strays |= current.strays
            return current
        if current.was_cut_short:
            self._weigh_part(current)
            return current
        if current.was_broken_off:
            self._go_on_after_crash(current)
        elif current.exit_status == 0:
            self._forgive(current)
        self._weigh_last(current)
        return current

    def _may_stop_at_fault(self) -> bool:
        return self._params.stop_at_first_fault and not self.collection.end_hooks  # a hook may forgive the failure

    def _is_ended_by(self, outcomes: list[Outcome]) -> bool:
        return self._may_stop_at_fault() and any(map(self._setup.is_new_failure, outcomes))

    def _try_with_all_plugins(self, failed: Round, on_collected: Callable[[Collection], Limit]) -> Round:
        """The suite's own options may need one of the machine's plug-ins, which plain pytest would have loaded."""
        is_usage_error = failed.exit_status == pytest.ExitCode.USAGE_ERROR
        if is_usage_error and self._setup.blocked_plugins:
            self._setup = replace(self._setup, blocked_plugins=[])
            current = in_order.run(self._setup, on_collected, self.ledger.confirm)
            if current.collection:
                self._ctx.note("the suite needs a pytest plug-in that `requirements` lacks, so the machine's were used")
                return current
        hint = "; a plug-in that it needs goes in the install's `requirements`" if is_usage_error else ""
        raise Failed(f"no test was collected: {failed.troubles['session']}; see stderr{hint}")

    def _go_on_after_crash(self, broken: Round) -> None:
        """Plain pytest ends here. The later tests keep their order, in a new process after each crash."""
        names = [name for name in self.collection.names if name not in broken.outcomes]
        if not self._needs_whole_run:
            passed = {name for name, outcome in self.ledger.outcomes.items() if not outcome.failed}
            names = _up_to_last(names, set(names) - passed)
        if names:
            self._workplace.prepare_to_fork()
            self._weigh_last(parallel.run_in_one_worker(self._setup, self.collection, names, self.ledger.confirm))

    def _forgive(self, whole: Round) -> None:
        """pytest exited 0, so the suite itself accepts whatever failed, unless that was hidden from it as known."""
        if any(outcome.failed for outcome in self.collection.uncollected):
            return  # plain pytest would have run no test
        forgiven = [name for name, outcome in whole.outcomes.items() if self._setup.is_new_failure(outcome)]
        if not forgiven:
            return
        for name in forgiven:
            self.ledger.forgive(name)
        whole.troubles = {check: detail for check, detail in whole.troubles.items() if check == "session"}
        self._ctx.note(
            f"{len(forgiven):,} failed, first {forgiven[0]}, but the suite's own hooks made pytest exit 0; "
            "they count as xfailed"
        )

    def _adopt(self, collection: Collection) -> None:
        self.collection, self._digest = collection, collection.digest
        self.ledger.expect(collection)

    def _weigh_part(self, part: Round) -> None:
        """A session that ran a part of the suite may have failed only because the rest was missing."""
        self.strays |= part.strays
        if not part.collection:
            self._needs_whole_run = True  # which will say what is wrong, if anything is
        for check, detail in part.troubles.items():
            self._doubt(detail if detail == parallel.UNSTABLE else f"a part of it had failed `{check}`: {detail}")

    def _weigh_last(self, last: Round) -> None:
        self.strays |= last.strays
        self.troubles |= last.troubles

    def _doubt(self, why: str) -> None:
        if not self._needs_whole_run:
            self._ctx.note(f"the whole suite ran in one process: {why}")
        self._needs_whole_run = True


def _up_to_last(names: list[str], wanted: set[str]) -> list[str]:
    places = [place for place, name in enumerate(names, start=1) if name in wanted]
    return names[: max(places, default=0)]

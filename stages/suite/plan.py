"""Running a suite in pytest's own order, to the verdict that plain pytest would give."""

from collections.abc import Callable
from dataclasses import replace

import pytest

from jobrunner.api import Context, Failed

from . import Params, in_order, parallel
from .in_order import Limit
from .ledger import Ledger
from .messages import Collection, Outcome
from .rounds import Round
from .session import Setup
from .workplace import Workplace, import_for_workers

_SLOW_SECS = 30.0
_HINT = (
    "this suite is slow. `workers: auto` under the stage's `with` shares its tests among processes, "
    "but can hide a failure that depends on the order of the tests"
)


class SuiteRun:
    """After `run`, the ledger has each test's outcome, and `troubles` has what else went wrong."""

    #: The latest, once there is one.
    collection: Collection

    def __init__(self, params: Params, workplace: Workplace, setup: Setup, ctx: Context) -> None:
        self.ledger = Ledger(ctx)
        self.troubles: dict[str, str] = {}
        self.strays: set[str] = set()
        self.was_stopped_at_fault = False
        #: Why the round in order did not get as far as it should, if it did not.
        self.shortfall = ""
        self._params = params
        self._workplace = workplace
        self._setup = setup
        self._ctx = ctx
        self._may_hint = params.workers is None

    def run(self) -> None:
        self._run_in_order(Limit(until_fault=self._params.stop_at_first_fault))

    def _run_in_order(self, limit: Limit) -> Round:
        """After a known crash it starts again, without the tests that are known to crash.

        Going on in a new process would hide what the earlier tests do to the later ones, and to the session's end.
        """
        current = self._run_one_session(limit)
        digest = self.collection.digest
        while current.crash and self._setup.is_known_failure(current.crash):
            name = current.crash.name
            limit = replace(limit, left_out=frozenset({name, *(limit.left_out or self._find_known_crashers())}))
            current = self._run_one_session(limit)
            # A name may stand for another test in this process, or a plug-in may keep its own list of the tests.
            if self.collection.digest != digest or name in current.outcomes:
                self.shortfall = f"the suite could not run again without {name}, which crashes; leave it out with `k`"
                return current

        outcomes = [*self.collection.uncollected, *current.outcomes.values()]
        has_fault = any(map(self._setup.is_new_failure, outcomes))
        if limit.until_fault and has_fault and (current.was_cut_short or current.crash):
            self.was_stopped_at_fault = True
        elif not current.was_cut_short:
            self._conclude(current, limit)
        return current

    def _conclude(self, whole: Round, limit: Limit) -> None:
        if whole.crash:  # plain pytest fails, and ends here
            self._run_apart(self.ledger.without_outcome(self.collection.names), self.ledger.record)
        else:
            seen = whole.outcomes.keys() | limit.left_out
            self.shortfall = describe_unrun([name for name in self.collection.names if name not in seen])
            if whole.exit_status == 0:
                self._forgive(whole)
        self.troubles |= whole.troubles

    def _find_known_crashers(self) -> set[str]:
        """All at once, so that the suite need not start again for each."""

        def on_outcome(outcome: Outcome) -> None:
            if outcome.kind:
                self.ledger.record(outcome)

        untried = self.ledger.without_outcome(self.collection.names)
        self._run_apart([name for name in untried if self._setup.is_known(name)], on_outcome)
        return {name for name, outcome in self.ledger.outcomes.items() if outcome.kind and self._setup.is_known(name)}

    def _run_apart(self, names: list[str], on_outcome: Callable[[Outcome], None]) -> None:
        """In a new process after each crash. How such a part of a session ends says nothing about the suite."""
        if names:
            import_for_workers()
            self.strays |= parallel.run_in_one_worker(self._setup, self.collection, names, on_outcome).strays

    def _run_one_session(self, limit: Limit) -> Round:
        if self.ledger.outcomes:
            print("\nNow from the start, in one process and in pytest's own order.")
            self._setup = replace(self._setup, checkout=self._workplace.fresh_checkout())
        current = in_order.run(self._setup, limit, self._adopt, self._confirm)
        if not current.collection:
            current = self._try_with_all_plugins(current, limit)
        self.strays |= current.strays
        return current

    def _adopt(self, collection: Collection) -> None:
        self.collection = collection
        self.ledger.expect(collection)
        for outcome in collection.uncollected:
            self.ledger.confirm(outcome)

    def _confirm(self, outcome: Outcome) -> None:
        self.ledger.confirm(outcome)
        # Not left to the end, which a slow suite may never reach.
        if self._may_hint and self.ledger.secs >= _SLOW_SECS and not self.collection.loop_hooks:
            self._may_hint = False
            self._ctx.note(_HINT)

    def _try_with_all_plugins(self, failed: Round, limit: Limit) -> Round:
        """The suite's own options may need one of the machine's plug-ins, which plain pytest would have loaded."""
        is_usage_error = failed.exit_status == pytest.ExitCode.USAGE_ERROR
        if is_usage_error and self._setup.blocked_plugins:
            self._setup = replace(self._setup, blocked_plugins=[])
            current = in_order.run(self._setup, limit, self._adopt, self._confirm)
            if current.collection:
                self._ctx.note("the suite needs a pytest plug-in that `requirements` lacks, so the machine's were used")
                return current
        hint = "; a plug-in that it needs goes in the install's `requirements`" if is_usage_error else ""
        raise Failed(f"no test was collected: {failed.troubles['session']}; see stderr{hint}")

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


def describe_unrun(names: list[str]) -> str:
    return f"{len(names):,} of the tests never ran, first {names[0]}; see pytest's output" if names else ""

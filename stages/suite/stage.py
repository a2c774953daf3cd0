"""The stage from its parameters to its checks."""

import json
import os
import time

from jobrunner.api import Context
from jobrunner.base import patterns
from jobrunner.sdk.events import emit

from . import Params, faults
from .ledger import Ledger
from .messages import Collection
from .plan import SuiteRun
from .session import Setup
from .workplace import Workplace


def run_suite(params: Params, ctx: Context) -> None:
    started = time.time()
    workplace = Workplace(ctx)
    setup = Setup(
        root=workplace.root,
        checkout=workplace.fresh_checkout(),
        arguments=_arguments(params),
        blocked_plugins=workplace.unasked_plugins(),
        known=json.loads(os.environ["JOBRUNNER_KNOWN"]),
        test_timeout=params.test_timeout,
        select=params.select,
    )
    suite = SuiteRun(params, workplace, setup, ctx)
    suite.run()

    suite.ledger.write_junit(ctx.out / "junit.xml", started)
    for fault in faults.group(list(suite.ledger.outcomes.values())):
        emit("fault", **fault)
    if suite.was_stopped_at_fault:
        _say_what_was_left_out(suite.collection, suite.ledger, ctx)
    else:
        _check_that_tests_ran(suite.collection, suite.ledger, ctx)
        ctx.check("session", "session" not in suite.troubles, suite.troubles.pop("session", ""))
    for check, detail in suite.troubles.items():
        ctx.check(check, False, detail)
    if setup.checkout and setup.checkout.modules:
        strays = ", ".join(sorted(suite.strays))
        ctx.check("tested_installed_code", not strays, f"the tests imported {strays} instead" if strays else "")
    for pattern in params.select:
        if not patterns.select([*suite.collection.names, *suite.ledger.outcomes], pattern):
            ctx.check(f"selected/{pattern}", False, "no test has that name")
    ctx.info("workers", suite.workers)
    ctx.info("in_own_order", sum(_is_confirmed(name, suite.ledger) for name in suite.collection.names))
    _note_flaky_tests(suite.ledger, ctx)


def _arguments(params: Params) -> list[str]:
    arguments = [f"--ignore={path}" for path in params.ignore]
    if params.markers:
        arguments += ["-m", params.markers]
    if params.k:
        arguments += ["-k", params.k]
    return [*arguments, *params.args, *params.paths]


def _is_confirmed(name: str, ledger: Ledger) -> bool:
    return name in ledger.outcomes and ledger.outcomes[name].confirmed


def _say_what_was_left_out(collection: Collection, ledger: Ledger, ctx: Context) -> None:
    left = sum(name not in ledger.outcomes for name in collection.names)
    detail = f"stopped at the first fault, with {left:,} of {len(collection.names):,} tests not run"
    ctx.note(detail)
    for check in ("tests_ran", "session"):
        ctx.check(check, True, detail, unjudged=True)


def _check_that_tests_ran(collection: Collection, ledger: Ledger, ctx: Context) -> None:
    names = collection.names
    missing = [name for name in names if name not in ledger.outcomes]
    ran = sum(ledger.outcomes[name].outcome != "skipped" for name in names if name in ledger.outcomes)
    errors = [outcome for outcome in collection.uncollected if outcome.failed]
    if missing:
        detail = f"{len(missing):,} of {len(names):,} tests never ran, first {missing[0]}"
    elif ran:
        detail = f"{ran:,} of {len(names):,} tests ran"
    elif names:
        detail = "every test was skipped"
    elif errors:
        detail = f"{errors[0].name} could not be collected: {errors[0].headline}"
    else:
        detail = "no test was collected; check `paths`, `markers` and `k`"
    ctx.check("tests_ran", ran > 0 and not missing, detail)


def _note_flaky_tests(ledger: Ledger, ctx: Context) -> None:
    flaky = [outcome for outcome in ledger.outcomes.values() if outcome.outcome == "flaky"]
    if not flaky:
        return
    example = next((outcome for outcome in flaky if outcome.kind), flaky[0])  # a crash before an assertion
    ctx.note(
        f"{len(flaky):,} flaky: failed in a worker, then passed in pytest's own order, "
        f"such as {example.name} ({example.headline}). List tests that time the machine under `alone`"
    )

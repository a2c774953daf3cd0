"""The stage from its parameters to its checks."""

import json
import os
import time

from jobrunner.api import Context, Failed
from jobrunner.base import patterns
from jobrunner.sdk.events import emit

from . import Params, faults
from .ledger import Ledger
from .messages import Collection
from .plan import SuiteRun, describe_unrun
from .session import Setup
from .with_workers import SuiteRunWithWorkers
from .workplace import Workplace


def run_suite(params: Params, ctx: Context) -> None:
    ctx.plan("collection", "tests")
    if ctx.previous:
        ctx.note("the suite started again from its first test, since a test may fail only after those before it")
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
    workers = workplace.most_workers() if params.workers == "auto" else params.workers or 1
    if workers > 1:
        suite: SuiteRun = SuiteRunWithWorkers(params, workplace, setup, ctx, workers)
    else:
        suite = SuiteRun(params, workplace, setup, ctx)
    try:
        suite.run()
    except Failed:  # pytest refuses `paths` that are not there, and options that are meant for a suite
        workplace.skip_if_without_tests(ctx)
        raise
    if not (suite.collection.names or suite.collection.deselected or suite.collection.uncollected):
        workplace.skip_if_without_tests(ctx)

    suite.ledger.write_junit(ctx.out / "junit.xml", started)
    for fault in faults.group(list(suite.ledger.outcomes.values())):
        emit("fault", **fault)
    _judge_session(suite, ctx)
    if setup.checkout and setup.checkout.modules:
        strays = ", ".join(sorted(suite.strays))
        ctx.check("tested_installed_code", not strays, f"the tests imported {strays} instead" if strays else "")
    for pattern in params.select:
        if not patterns.select([*suite.collection.names, *suite.ledger.outcomes], pattern):
            ctx.check(f"selected/{pattern}", False, "no test has that name")
    if suite.collection.deselected:
        ctx.info("left_out", suite.collection.deselected)
    tests = [suite.ledger.outcomes.get(name) for name in suite.collection.names]
    ctx.info("in_own_order", sum(test.confirmed for test in tests if test))


def _arguments(params: Params) -> list[str]:
    arguments = [f"--ignore={path}" for path in params.ignore]
    if params.markers:
        arguments += ["-m", params.markers]
    if params.k:
        arguments += ["-k", params.k]
    return [*arguments, *params.args, *params.paths]


def _judge_session(suite: SuiteRun, ctx: Context) -> None:
    ctx.judged("collection")
    for check, detail in suite.troubles.items():
        ctx.check(check, False, detail)
    unrun = suite.ledger.without_outcome(suite.collection.names)
    if suite.was_stopped_at_fault:
        shortfall = f"stopped at the first fault, with {len(unrun):,} of {len(suite.collection.names):,} tests not run"
    else:
        shortfall = suite.shortfall or describe_unrun(unrun)
    if shortfall:
        ctx.unjudged("tests", shortfall)
        ctx.check("tests_ran", True, shortfall, unjudged=True)
        ctx.check("session", True, shortfall, unjudged=True)
    else:
        ctx.judged("tests")
        _check_that_tests_ran(suite.collection, suite.ledger, ctx)
        ctx.check("session", True)  # a failure above stands


def _check_that_tests_ran(collection: Collection, ledger: Ledger, ctx: Context) -> None:
    names = collection.names
    ran = sum(ledger.outcomes[name].outcome != "skipped" for name in names)
    errors = [outcome for outcome in collection.uncollected if outcome.failed]
    if ran:
        detail = f"{ran:,} of {len(names):,} tests ran"
    elif names:
        detail = "every test was skipped"
    elif errors:
        detail = f"{errors[0].name} could not be collected: {errors[0].headline}"
    else:
        detail = "no test was collected; check `paths`, `markers` and `k`"
    ctx.check("tests_ran", ran > 0, detail)

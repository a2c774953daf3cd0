"""One pytest session, with the plug-in that tells the stage what happens in it."""

import faulthandler
import os
import sys
import tempfile
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from jobrunner.base import patterns

from ..shared import devices
from ..shared.checkout import Checkout
from . import collection, hash_seed, reports
from .messages import Collection, Finished, Outcome, StackFile, Started, Tally, Trouble

Wrapper = Generator[None, Any, Any]


@dataclass(frozen=True)
class Setup:
    """How pytest is started. `known` holds the patterns of the job's known failures."""

    root: Path
    checkout: Checkout | None
    arguments: list[str]
    blocked_plugins: list[str]
    known: list[str]
    test_timeout: float | None
    #: Patterns for the only tests to run, if there are any.
    select: Sequence[str] = ()

    def is_known(self, name: str) -> bool:
        return any(patterns.matches(name, pattern) for pattern in self.known)

    def is_known_failure(self, outcome: Outcome) -> bool:
        return outcome.failed and self.is_known(outcome.name)

    def is_new_failure(self, outcome: Outcome) -> bool:
        return outcome.failed and not self.is_known_failure(outcome)


def run_pytest(setup: Setup, *plugins: object) -> int:
    hash_seed.hide_from_tests()
    os.chdir(setup.root)
    if setup.checkout:
        setup.checkout.redirect_imports()
        plugins = (*plugins, setup.checkout)
    else:
        sys.path.insert(0, str(setup.root))
    temporary = Path(os.environ["JOBRUNNER_SCRATCH"], f"pytest-{os.getpid()}")
    arguments = [
        f"--rootdir={setup.root}",
        "--verbosity=-1",
        *(f"-pno:{plugin}" for plugin in setup.blocked_plugins),
        *setup.arguments,
        # Every test runs, whatever the suite's own options say. Else a known failure could hide the rest.
        "--maxfail=0",
        "--continue-on-collection-errors",
        f"--basetemp={temporary}",
    ]
    sys.argv = ["pytest", *arguments]
    return int(pytest.main(arguments, plugins=list(plugins)))


class Reporter:
    """Sends the messages. It changes no test, and leaves the order to pytest or to a subclass."""

    def __init__(self, setup: Setup, send: Callable[[Any], None]) -> None:
        self.setup = setup
        self.send = send
        self.is_cut_short = False
        #: The names that each item has still to run under, from a subclass. A suite can list one item twice.
        self.names: defaultdict[int, deque[str]] = defaultdict(deque)
        self._uncollected: list[Outcome] = []
        self._deselected = 0
        self._reports: list[Any] = []
        self._statement = ""
        # Parts of pytest's count of failures.
        self._known_failures = 0
        self._new_failures = 0

    def on_collected(self, session: pytest.Session, collected: Collection) -> None:
        """For a subclass, before the first test."""

    def on_finished(self, session: pytest.Session, outcome: Outcome) -> None:
        """For a subclass, after each test."""

    @pytest.hookimpl(wrapper=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Wrapper:
        _turn_xdist_off(early_config.known_args_namespace)  # pytest-cov reads these
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Wrapper:
        _turn_xdist_off(config.option)
        return (yield)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        if select := self.setup.select:
            selected = [item for item in items if any(patterns.matches(item.nodeid, each) for each in select)]
            self._deselected += len(items) - len(selected)
            items[:] = selected

    def pytest_deselected(self, items: Sequence[pytest.Item]) -> None:
        self._deselected += len(items)

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            outcome = reports.of_collector(report)
            self._uncollected.append(outcome)
            self._count(outcome, 1)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Wrapper:
        collected = collection.describe(session, self._uncollected, self._deselected)
        self._keep_stack_of_a_crash()
        self.send(collected)
        self.on_collected(session, collected)
        result = yield
        # The session ends as if its known failures had passed. So if it still fails, something else is wrong.
        session.testsfailed = max(0, session.testsfailed - self._known_failures)
        return result

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Wrapper:
        waiting = self.names[id(item)]
        name = waiting.popleft() if waiting else item.nodeid
        self._reports, self._statement = [], ""
        failures_before = item.session.testsfailed
        self.send(Started(name))
        try:
            result = yield
        except BaseException as error:  # pytest.exit, KeyboardInterrupt, or an error in a hook
            why = f"it ended the session: {type(error).__name__}: {error}"
            self._finish(Outcome(name, "failed", why, kind="crashed"))
            raise
        outcome = reports.of_test(name, self._reports, self._statement)
        if devices.is_cuda_broken():
            self._leave_broken_process(outcome)
        self._count(outcome, item.session.testsfailed - failures_before)
        self._finish(outcome)
        self.on_finished(item.session, outcome)
        return result

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Wrapper:
        report = yield
        if call.excinfo and report.failed:
            self._statement = self._statement or reports.failing_statement(call.excinfo.value, item.path)
            for fixture, error in reports.shared_fixtures_that_raised(call.excinfo.value).items():
                self.send(Trouble(f"teardown/{fixture}", f"{type(error).__name__}: {error}"))
        return report

    def pytest_runtest_logreport(self, report: Any) -> None:
        self._reports.append(report)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Wrapper:
        if self.is_cut_short:
            self.send(Tally(pytest.ExitCode.INTERRUPTED, is_cut_short=True))
        else:
            self.send(Tally(self._expected_exit(session), has_other_failures=session.testsfailed > self._new_failures))
        return (yield)

    def _keep_stack_of_a_crash(self) -> None:
        """In a file, because on stderr it could not be told from another worker's."""
        descriptor, path = tempfile.mkstemp(prefix="stack-", dir=os.environ["JOBRUNNER_SCRATCH"])
        faulthandler.enable(descriptor, all_threads=False)
        self.send(StackFile(Path(path)))

    def _expected_exit(self, session: pytest.Session) -> int:
        if self._new_failures:
            return pytest.ExitCode.TESTS_FAILED
        return pytest.ExitCode.OK if session.testscollected else pytest.ExitCode.NO_TESTS_COLLECTED

    def _count(self, outcome: Outcome, failures: int) -> None:
        if self.setup.is_known_failure(outcome):
            self._known_failures += failures
        elif outcome.failed:
            self._new_failures += failures

    def _finish(self, outcome: Outcome) -> None:
        strays = self.setup.checkout.strays() if self.setup.checkout else []
        self.send(Finished(outcome, strays))

    def _leave_broken_process(self, outcome: Outcome) -> None:
        """At once: tearing fixtures down would only raise more errors."""
        message = outcome.message or "it left the CUDA context unusable, as an illegal memory access does"
        self._finish(Outcome(outcome.name, "failed", message, outcome.secs, kind="crashed"))
        os._exit(1)


def _turn_xdist_off(options: Any) -> None:
    """The stage has workers of its own."""
    if hasattr(options, "numprocesses"):
        options.numprocesses, options.dist, options.distload = 0, "no", False

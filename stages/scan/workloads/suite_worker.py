"""A process that runs a few tests of one file at a time, under the recorder."""

import io
import os
import sys
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
import torch

from ...internals import compiler, extensions, launches, triton_sharing
from ...shared import devices
from ...shared.checkout import Checkout
from ...shared.pool import Channel
from ..recording import imports
from ..recording.journal import Call, Journal, Target
from . import ordering, shared_bytecode

# A turn ends early after this many tests that showed nothing new, once it has had a part of its time.
_BARREN_TESTS = 6
_BARREN_SHARE = 0.25


@dataclass(frozen=True)
class Listing:
    """Name the test files, without importing them."""


@dataclass(frozen=True)
class Turn:
    """Run tests of `file` that are not `done`, for about `seconds`. Of every `shares` tests, take number `share`."""

    file: str
    share: int
    shares: int
    done: frozenset[str]
    seconds: float


@dataclass(frozen=True)
class Session:
    root: Path
    checkout: Checkout | None
    import_path: list[str]
    arguments: list[str]
    paths: list[str]
    recording: Path
    packages: list[str]
    variables: dict[str, str]
    compile: bool
    seed: int

    def run_pytest(self, arguments: list[str], plugin: object) -> int:
        return pytest.main(arguments, plugins=[plugin, *filter(None, [self.checkout]), _OneProcess()])


class _TellingJournal(Journal):
    """Tells the sampler what needs time: a kernel that no call has returned from, or an extension being built."""

    def __init__(self, folder: Path, channel: Channel[Any]) -> None:
        super().__init__(folder)
        self._channel, self._owner = channel, (os.getpid(), threading.get_ident())

    def write(self, event: str, about: Target | Call | None = None, **fields: Any) -> None:
        super().write(event, about, **fields)
        if event == "reached":
            self._tell("reached")

    @contextmanager
    def building(self) -> Iterator[None]:
        self._tell("building")
        try:
            yield
        finally:
            self._tell("built")

    def _tell(self, news: str) -> None:
        if (os.getpid(), threading.get_ident()) == self._owner:
            self._channel.send((news,))


class _OneProcess:
    """The sampler is parallel already, whatever the suite's settings say to xdist."""

    @pytest.hookimpl(wrapper=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, Any, Any]:
        if hasattr(config.option, "numprocesses"):
            config.option.numprocesses = 0
        return (yield)


class _Lister:
    def __init__(self) -> None:
        self.files: list[str] = []
        self.errors: list[str] = []

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> pytest.CollectReport | None:
        if not isinstance(collector, pytest.File):
            return None
        self.files.append(os.path.relpath(collector.path))
        return pytest.CollectReport(collector.nodeid, "passed", None, [])

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.errors.append(report.longreprtext)


class _Runner:
    def __init__(self, channel: Channel[Any], turn: Turn, journal: Journal, seed: int) -> None:
        self.channel, self.turn, self.journal, self.seed = channel, turn, journal, seed
        self.outcome, self.error = "", ""

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.channel.send(("uncollected", _last_error(report.longreprtext)))

    def pytest_internalerror(self, excrepr: object) -> None:
        print(excrepr, file=sys.stderr)
        self.channel.send(("uncollected", str(excrepr).strip().rpartition("\n")[2]))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            self.outcome = "failed"
            self.error = getattr(getattr(report.longrepr, "reprcrash", None), "message", report.longreprtext)
        elif report.skipped:
            self.outcome = "skipped"

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        items = {item.nodeid: item for item in session.items}
        names = ordering.tests([_case(item) for item in session.items])[self.turn.share :: self.turn.shares]
        self.channel.send(("collected", len(names)))
        waiting = [items[name] for name in names if name not in self.turn.done]
        began, barren = time.monotonic(), 0
        for item, following in zip(waiting, [*waiting[1:], None], strict=False):
            showed_more = self._run(item, following)
            if self.outcome == "skipped":
                continue  # a turn is not over before a test has run
            barren = 0 if showed_more else barren + 1
            share_used = (time.monotonic() - began) / self.turn.seconds
            if share_used > 1 or (barren >= _BARREN_TESTS and share_used > _BARREN_SHARE):
                break
        return True

    def _run(self, item: pytest.Item, following: pytest.Item | None) -> bool:
        """Whether it made a call of a new kind."""
        calls_before = self.journal.written_calls
        self.channel.send(("started", item.nodeid))
        self.outcome, self.error = "passed", ""
        triton_sharing.share()
        torch.manual_seed(self.seed)  # so that a test makes the same calls wherever it runs
        with launches.Launches().watching():  # an autotuned kernel runs its first config, and compiles no other
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
        showed_more = self.journal.written_calls > calls_before
        self.channel.send(("finished", self.outcome, _last_error(self.error), showed_more))
        if devices.is_cuda_broken():
            self.channel.retire()
        return showed_more


def _case(item: Any) -> ordering.Case:
    code = getattr(getattr(item, "function", None), "__code__", None)
    mentions_errors = code is not None and not {"raises", "assertRaises", "assertRaisesRegex"}.isdisjoint(code.co_names)
    return ordering.Case(
        name=item.nodeid,
        function=item.nodeid.partition("[")[0],
        parameters=item.callspec.params if hasattr(item, "callspec") else {},
        expects_error=mentions_errors or item.get_closest_marker("xfail") is not None,
    )


def _last_error(report: str) -> str:
    lines = [line.strip() for line in report.splitlines() if line.strip()]
    errors = [line[1:].strip() for line in lines if line.startswith("E ")]
    errors += [line.partition("> ")[2] for line in lines if line.startswith("INTERNALERROR>")]
    return errors[-1] if errors else " ".join(lines[:3])


def _list_files(session: Session, arguments: list[str]) -> tuple[list[str], str]:
    """The files, and what went wrong if anything did."""
    lister, errors = _Lister(), io.StringIO()
    with redirect_stderr(errors), redirect_stdout(errors):
        code = session.run_pytest([*arguments, "--collect-only", *session.paths], lister)
    if "unrecognized arguments" in errors.getvalue() and "addopts=" not in arguments:
        arguments += ["-o", "addopts="]  # options of a plug-in that is not loaded, such as --cov
        return _list_files(session, arguments)
    has_failed = code not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
    trouble = "\n".join(lister.errors) or (errors.getvalue() if has_failed else "")
    print(trouble, end="", file=sys.stderr)
    return lister.files, _last_error(trouble)


def work(channel: Channel[Listing | Turn], session: Session) -> None:
    os.chdir(session.root)
    os.environ.update(session.variables)
    if not session.compile:
        compiler.turn_off()  # it would take seconds at each new size, and it hides the calls inside it
    if session.checkout:
        sys.path += session.import_path
        session.checkout.redirect_imports()
    else:
        sys.path[:0] = session.import_path
    if sys.pycache_prefix and not sys.dont_write_bytecode:
        shared_bytecode.share(session.recording.parent / "bytecode.lock")
    journal = _TellingJournal(session.recording, channel)
    imports.watch(journal, session.packages)
    extensions.around_builds(journal.building)
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    arguments = [*session.arguments, f"--basetemp={session.recording.parent / f'pytest-{os.getpid()}'}"]
    listed = _list_files(session, arguments)  # also imports the conftest, which every worker needs
    for task in channel:
        if isinstance(task, Listing):
            channel.send(("listed", *listed))
        else:
            channel.send(("collecting",))
            session.run_pytest([*arguments, task.file], _Runner(channel, task, journal, session.seed))

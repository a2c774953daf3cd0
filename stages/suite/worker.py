"""One pytest session, which runs the tests that the pool hands it."""

import os
import sys
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from ..shared import devices, triton_sharing
from ..shared.isolate import Link
from .ledger import Outcome

_MESSAGE_CHARS = 3000
CUDA_BROKEN = "a test broke the CUDA context"


@dataclass(frozen=True)
class Session:
    arguments: list[str]
    modules: list[str]
    installed_in: list[Path]


def _message(report: Any) -> str:
    crash = getattr(report.longrepr, "reprcrash", None)
    text = report.longreprtext.strip()
    errors = [line[1:].strip() for line in text.splitlines() if line.startswith("E  ")]
    headline = crash.message if crash else errors[-1] if errors else text.rpartition("\n")[2]
    return f"{headline[:500]}\n\n{text[-_MESSAGE_CHARS:]}"


class _Plugin:
    def __init__(self, link: Link, session: Session) -> None:
        self.link, self.session = link, session
        self.shared = False
        self.uncollected: list[Outcome] = []
        self.reports: list[Any] = []
        self.failed = False

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self.failed = True
            self.uncollected.append(Outcome(report.nodeid or "collection", "error", _message(report)))
        elif report.skipped:
            self.uncollected.append(Outcome(report.nodeid, "skipped"))

    def pytest_runtest_logreport(self, report: Any) -> None:
        self.reports.append(report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        items = {item.nodeid: item for item in session.items}
        self.link.send(("collected", list(items), self.uncollected))
        waiting: deque[str] = deque()
        more = True
        while more or waiting:
            if more and len(waiting) < 2:  # pytest must know the next test, to keep shared fixtures alive
                self.link.send(("next",))
                batch, self.shared = self.link.receive()
                waiting.extend(batch)
                more = bool(batch)
                continue
            name = waiting.popleft()
            self.link.send(("started", name))
            if name in items:
                outcome = self._run(items[name], items.get(waiting[0]) if waiting else None)
            else:
                outcome = Outcome(name, "error", "its id changes from one collection to the next; set `workers: 1`")
            broken = devices.is_cuda_broken()
            if broken and not outcome.failed:
                outcome = Outcome(name, "failed", "it left the CUDA context unusable, as an illegal memory access does")
            self.failed |= outcome.failed
            self.link.send(("finished", outcome, self._strays()))
            if broken:
                self.link.leave(CUDA_BROKEN)  # tearing fixtures down would only raise more errors
        return True

    def _run(self, item: pytest.Item, following: pytest.Item | None) -> Outcome:
        if self.shared:
            triton_sharing.share()
        self.reports = []
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
        name, secs = item.nodeid, round(sum(report.duration for report in self.reports), 4)
        for report in self.reports:
            if report.failed:
                return Outcome(name, "failed" if report.when == "call" else "error", _message(report), secs)
        # The last call, as subtests report before their parent does.
        decisive = [report for report in self.reports if report.when == "call" or report.skipped]
        if not decisive:
            return Outcome(name, "error", "pytest set it up but never called it", secs)
        if hasattr(decisive[-1], "wasxfail"):
            return Outcome(name, "xfailed" if decisive[-1].skipped else "xpassed", secs=secs)
        return Outcome(name, "skipped" if decisive[-1].skipped else "passed", secs=secs)

    def _strays(self) -> list[str]:
        """Files of the upstream's modules that were imported from somewhere other than the install."""
        files = [getattr(sys.modules.get(module), "__file__", None) for module in self.session.modules]
        allowed = self.session.installed_in
        return [file for file in files if file and not any(map(Path(file).resolve().is_relative_to, allowed))]


def work(link: Link, session: Session) -> str | None:
    """Returns what went wrong with the session itself, if anything."""
    plugin = _Plugin(link, session)
    temporary = Path(os.environ["JOBRUNNER_SCRATCH"], f"pytest-{os.getpid()}")
    code = pytest.main([*session.arguments, f"--basetemp={temporary}"], plugins=[plugin])
    explained = code in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED) or (code == 1 and plugin.failed)
    return (
        None if explained else f"pytest ended with exit code {int(code)} ({getattr(code, 'name', 'its own').lower()})"
    )

"""The first half of a scan: choosing the workload, and running it under the recorder."""

import os
import sys
import tempfile
from dataclasses import dataclass, replace
from importlib import metadata
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from jobrunner.api import Context, Failed

from ..shared import checkout, devices
from . import Params, inventory
from .recording import imports
from .recording.gate import Gate
from .recording.journal import Journal
from .workloads import command, finding, suite
from .workloads.novelty import Novelty
from .workloads.outcome import Outcome
from .workloads.suite_worker import Session

# A suite's clock starts after its imports.
_SUITE_SECONDS = {"quick": 25, "normal": 40, "thorough": 300}
_SUITE_QUIET_SECONDS = 20


@dataclass(frozen=True)
class Workload:
    params: Params
    ctx: Context
    packages: list[str]
    journal: Journal
    device: str
    #: What the install stage left, if there was one.
    installed: dict[str, Any]

    def record(self) -> Outcome:
        outcome = self._run_command(self.params.run) if self.params.run else self._run_tests()
        self.journal.catch_up()
        return outcome

    @property
    def _scratch(self) -> Path:
        return self.journal.folder.parent

    def _show_progress(self, **figures: int | str) -> None:
        self.journal.catch_up()
        shown = {name: value for name, value in figures.items() if value}
        self.ctx.progress(doing="recording", **shown, functions=len(self.journal.targets))

    def _run_command(self, script: str) -> Outcome:
        directory = Path(self.params.directory or ".")
        if not directory.is_dir():
            raise Failed(f"directory: there is no folder {os.path.abspath(directory)}")
        gate = Gate(self._scratch / "gate")
        gate.folder.mkdir()
        limits = command.Limits(
            self.ctx.out / "stop-recording",
            self.params.record_time,
            self.params.quiet_time,
            float(os.environ["JOBRUNNER_DEADLINE"]),
        )
        variables = imports.variables(self.journal.folder, self.packages, gate.folder)
        return command.Command(self.journal, gate, limits, self._show_progress).run(script, directory, variables)

    def _run_tests(self) -> Outcome:
        if self.params.tests:
            return self._sample(finding.given(self.params.tests, self._scratch, self.ctx))
        if self.ctx.upstream is None:
            raise Failed("there is no workload: give `run` or `tests`, or an upstream and an install stage")
        shipped = None
        if finding.has_tests(self.ctx.upstream):
            shipped = self._sample(finding.Suite(self.ctx.upstream, "the upstream"))
            if shipped.is_importable or self._has_recorded() or not self.installed:
                return shipped
        if not self.installed:
            raise Failed(f"the upstream has no tests; {finding.WHAT_TO_PASS}")
        # Some releases have their tests, but not the helpers that those import.
        name = self.installed["name"]
        try:
            tagged = finding.in_repository(metadata.distribution(name), self._scratch, self.ctx)
        except Failed as why:
            if shipped:
                return shipped
            release = f"{name} {self.installed['version']}"
            raise Failed(f"{release} ships no tests, and {why}; {finding.WHAT_TO_PASS}") from None
        return self._sample(tagged)

    def _has_recorded(self) -> bool:
        self.journal.catch_up()
        return bool(self.journal.targets)

    def _sample(self, tests: finding.Suite) -> Outcome:
        params = self.params
        self.ctx.progress(doing="importing the tests")
        root, copy = tests.root, None
        if self.installed:
            modules = self.installed["modules"]
            copy = checkout.prepare(root, Path(tempfile.mkdtemp(dir=self._scratch), root.name), modules)
            root = copy.root
        session = Session(
            root=root,
            checkout=copy,
            import_path=self._import_path(root),
            arguments=self._pytest_arguments(),
            paths=params.paths,
            recording=self.journal.folder,
            packages=self.packages,
            variables=imports.variables(self.journal.folder, self.packages),
            compile=params.compile,
            seed=params.seed,
        )
        sampler = suite.Sampler(
            Novelty(self.journal),
            suite.Limits(
                params.record_time or _SUITE_SECONDS[params.effort],
                params.quiet_time or _SUITE_QUIET_SECONDS,
                stretches=params.record_time is None,
            ),
            params.workers or devices.workers(self.device == "cuda"),
            self._kernel_modules(session.import_path),
            self._show_progress,
        )
        outcome = sampler.run(session)
        return replace(outcome, detail=f"from {tests.origin}, {outcome.detail}")

    def _import_path(self, root: Path) -> list[str]:
        """A folder named `tests` is as a rule imported under that name, from the folder above."""
        folders = [root.parent if root.name in ("test", "tests") else root]
        if self.params.directory:
            # Where the user typed the command, and so where a relative PYTHONPATH was meant to start.
            entries = [entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
            folders += [Path(self.params.directory, entry) for entry in (".", *entries) if not os.path.isabs(entry)]
        return [os.path.abspath(folder) for folder in folders]

    def _pytest_arguments(self) -> list[str]:
        params = self.params
        unasked = checkout.unasked_plugins(self.installed["requires"]) if self.installed else []
        # `unraisableexception` collects garbage five times as each session ends, and every turn is a session.
        blocked = ["unraisableexception", *unasked]
        arguments = ["--tb=line", "-Wignore", *(f"-pno:{plugin}" for plugin in blocked)]
        arguments += ["-o", f"cache_dir={self._scratch / 'pytest-cache'}"]  # not among the user's files
        arguments += [f"--ignore={path}" for path in params.ignore]
        if params.markers:
            arguments += ["-m", params.markers]
        if params.k:
            arguments += ["-k", params.k]
        return arguments

    def _kernel_modules(self, import_path: list[str]) -> list[str]:
        origins = {}
        for package in {package.partition(".")[0] for package in self.packages}:
            spec = PathFinder.find_spec(package, [*sys.path, *import_path])
            if spec and spec.submodule_search_locations:
                origins[package] = Path(next(iter(spec.submodule_search_locations)))
        return inventory.read(origins).modules

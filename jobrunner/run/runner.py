"""Running a job: what a run holds open, and how it ends."""

import importlib
import math
import os
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

from ..base import machine, signals
from ..base.redact import Redactor
from ..job.loader import Audit, Step
from ..records import recipe
from ..records.results import Results
from ..records.store import Store
from ..sources import cache
from . import head_start, launch, plan
from .context import RunContext
from .inputs.recorder import Scope
from .inputs.watcher import Watcher
from .observer import Observer
from .process import Supervisor
from .stage_loop import StageLoop


@dataclass(frozen=True)
class Outcome:
    results: Results
    exit_code: int


def redactor_for(audit: Audit) -> Redactor:
    environments = [os.environ, audit.job.env, *(step.stage.env for step in audit.steps)]
    urls = [url for step in audit.steps for url in step.mentions.remote]
    if audit.upstream:
        urls.append(audit.upstream.spec)
    return Redactor(environments, audit.job.secrets, " ".join(urls))


def run(
    audit: Audit,
    folder: Path,
    selection: plan.Selection,
    *,
    fail_on: str = "any",
    command: Sequence[str] = (),
    observers: Sequence[Observer] = (),
) -> Outcome:
    """`command`, with `--only NAME` added, is recorded as the way to rerun each stage."""
    selection.check(audit.steps)
    asked = [step for step in audit.steps if step.name in selection.asked(audit.steps)]
    deadline = time.monotonic() + (audit.job.timeout or math.inf)
    with ExitStack() as stack:
        interruption = stack.enter_context(signals.deferred())
        store = stack.enter_context(closing(Store(folder)))
        supervisor = stack.enter_context(closing(Supervisor()))
        room = head_start.room(asked)
        spares = [stack.enter_context(closing(Supervisor())) for _ in range(room)]
        stack.enter_context(cache.in_use(launch.compile_caches().values()))
        job_folder, ignored = os.path.realpath(audit.folder), _never_inputs(audit, store, [supervisor, *spares])
        working_folders = {path for step in audit.steps for path in step.mentions.working_folders}
        watcher = stack.enter_context(closing(Watcher(job_folder, ignored, working_folders)))
        scope = Scope(job_folder, ignored, watcher, audit.job.env)
        redactor = redactor_for(audit)
        head_starts = head_start.HeadStarts(audit, spares, redactor)
        context = RunContext(audit, store, supervisor, redactor, interruption, deadline, scope, head_starts)
        loop = StageLoop(context, selection, command, observers)
        loop.start()
        _prefetch(audit, loop.waiting[1:], stack)
        while loop.waiting and not interruption.number:
            loop.run_next()
        watcher.close()
        loop.finish()
    if interruption.number:
        return Outcome(loop.results, 128 + interruption.number)
    steps = [step for step in audit.steps if step in asked or step.name in loop.ran]
    return Outcome(loop.results, plan.exit_code(steps, loop.results.stages, fail_on))


def _never_inputs(audit: Audit, store: Store, supervisors: Sequence[Supervisor]) -> tuple[str, ...]:
    """What the runner writes, and what each stage's fingerprint covers more exactly."""
    ours = [importlib.import_module(name).__path__[0] for name in ("jobrunner", "jobrunner.stages")]
    paths: list[str | Path] = [audit.path, *(each.scratch for each in supervisors), *launch.compile_caches().values()]
    # Not whole packages: once installed, they hold the shipped jobs.
    paths += [entry.path for package in ours for entry in os.scandir(package) if entry.name != "jobs"]
    paths += [machine.cache_folder() / area for area in (*cache.KEYED_AREAS, "hub")]
    paths += [store.path, store.folder / "stages", store.folder / "report.html", store.folder / recipe.FOLDER]
    if not audit.folder.resolve().is_relative_to(store.folder.resolve()):
        paths.append(store.folder)
    for descriptor in (1, 2):
        with suppress(OSError):
            paths.append(os.readlink(f"/proc/self/fd/{descriptor}"))
    return tuple(map(os.path.realpath, paths))


def _prefetch(audit: Audit, later: Sequence[Step], stack: ExitStack) -> None:
    """Download while earlier stages run. A failure is left for the stage that needs the file to report."""
    urls = sorted({url for step in later for url in step.mentions.remote if url.startswith("hf://")})
    if urls:
        argv = [sys.executable, "-P", "-m", "jobrunner.sources.hub", *urls]
        env = {**os.environ, **audit.job.env, "JOBRUNNER_CACHE": str(machine.cache_folder())}
        stack.enter_context(closing(Supervisor())).start(argv, audit.folder, env, lambda _: None, lambda _: None)

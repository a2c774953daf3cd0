"""A scan from start to end: record, choose, check, and say what was covered."""

import json
import os
import shutil
import sysconfig
from collections.abc import Sequence
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any

from jobrunner.api import Context, Failed
from jobrunner.base import text
from jobrunner.base.errors import suggest

from ..checker.investigation import Investigation
from ..checker.kernels.kernel import KernelInvestigation
from ..shared import devices, triton_sharing
from ..shared.investigating import investigate
from ..shared.isolate import preload
from ..shared.publishing import Publisher, job_env
from . import Function, Params, choice, compiling, coverage, entries, subjects
from .choice import Chosen
from .operator_checks import OperatorInvestigation
from .recording.journal import Journal
from .workload import Workload
from .workloads.outcome import Outcome


def scan(params: Params, ctx: Context) -> None:
    installed = json.loads(os.environ.get("JOBRUNNER_ENVIRONMENT", "{}"))
    packages = params.packages or installed.get("modules", [])
    if not packages:
        raise Failed("name the modules whose kernels to scan under `packages`, or add an install stage")
    device = devices.choose(params.device)
    ctx.info("device", device)
    if device == "cuda":
        # Once, for all the processes to come. On a CPU, a conftest may still want to set Triton up its own way.
        preload("torch._dynamo")
        triton_sharing.preload()
    # In the scratch folder, not among the results: the tensors may be private data.
    folder = Path(os.environ["JOBRUNNER_SCRATCH"], "recording")
    folder.mkdir()
    try:
        journal = Journal(folder)
        outcome = Workload(params, ctx, packages, journal, device, installed).record()
        _judge_workload(outcome, journal, packages, installed, ctx)
        check_recording(journal, params, device, ctx)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _judge_workload(
    outcome: Outcome, journal: Journal, packages: list[str], installed: dict[str, Any], ctx: Context
) -> None:
    for note in outcome.notes:
        ctx.note(note)
    for error in sorted(journal.errors)[:3]:
        ctx.note(f"some calls were not recorded, as the recorder met {error}")
    if not journal.targets:
        raise Failed(f"no kernel was seen: {_why_nothing(outcome, journal, packages)}")
    ctx.check("workload", outcome.ok, outcome.detail, **({} if outcome.ok else {"outcome": "crashed"}))
    for package, (origin, _) in journal.imports.items():
        allowed = (sysconfig.get_path("purelib"), os.environ["JOBRUNNER_SCRATCH"])
        is_pinned = any(Path(origin).resolve().is_relative_to(Path(folder).resolve()) for folder in allowed)
        if package.partition(".")[0] in installed.get("modules", []) and not is_pinned:
            raise Failed(f"the workload imported {package} from {origin}, not from the pinned upstream")


def _why_nothing(outcome: Outcome, journal: Journal, packages: list[str]) -> str:
    names = ", ".join(packages)
    if not outcome.ok:
        return outcome.detail
    if "started" not in journal.facts:
        return (
            "the command started no Python with the recorder; "
            "it must use the Python that has jobrunner, and add to PYTHONPATH instead of replacing it"
        )
    if not journal.imports:
        why = f"the workload never imported {names}"
    else:
        why = f"the workload made no call to an autograd.Function, an operator or a Triton kernel of {names}"
    return "; ".join(filter(None, [why, outcome.detail, outcome.hint]))


def check_recording(journal: Journal, params: Params, device: str, ctx: Context) -> None:
    rows = choice.choose(
        journal.targets,
        device=device,
        most_calls=params.calls,
        only=params.only,
        skip=params.skip,
        described=list(params.functions),
    )
    setting = _setting(journal, params)
    described = {row.name: _description(row, params) for row in rows}
    planned = {row.name: _investigations(row, described[row.name], setting, params) for row in rows}
    # Every function's first call comes before any second one.
    everything = sorted((each for group in planned.values() for each in group), key=lambda each: each.label)
    ctx.info("unreached", coverage.unreached(journal))
    publisher = Publisher(ctx, everything)
    preload("torch.fx.experimental.symbolic_shapes")  # or each worker's first backward pass imports it

    investigate(
        everything,
        workers=params.workers or devices.workers(device == "cuda"),
        patience=params.case_timeout,
        budget=params.check_time,
        mix_subjects=True,
        on_finished=publisher.finish,
    )
    ctx.info("coverage", [coverage.row(row, planned[row.name], bool(described[row.name].reference)) for row in rows])
    judged = [row for row in rows if coverage.is_judged(planned[row.name])]
    _check_requests(rows, judged, params, ctx)
    if not judged:
        first = coverage.row(rows[0], planned[rows[0].name], has_reference=False)
        raise Failed(
            f"{text.count(len(rows), 'function')} seen, and none checked; {rows[0].name} was {first['remark']}"
        )
    _conclude(rows, judged, planned, described, setting, ctx)


def _setting(journal: Journal, params: Params) -> subjects.Setting:
    variables = {} if params.compile else dict(compiling.VARIABLES)
    if "interpreted" in journal.facts:
        variables["TRITON_INTERPRET"] = "1"
    # A test suite's folders are gone by the time that anyone runs a reproducer, and no kernel needs them.
    scratch = os.environ["JOBRUNNER_SCRATCH"]
    folders = [folder for _, path in journal.imports.values() for folder in path if not folder.startswith(scratch)]
    return subjects.Setting(journal.folder, list(dict.fromkeys(folders)), variables)


def _description(row: Chosen, params: Params) -> Function:
    """Of all the entries of `functions` that name it. A later one adds to the earlier."""
    merged = nothing = Function()
    for pattern, entry in params.functions.items():
        if choice.is_named(row.name, row.target, pattern):
            given = {field.name: getattr(entry, field.name) for field in fields(entry)}
            merged = replace(merged, **{key: value for key, value in given.items() if value != getattr(nothing, key)})
    return merged


def _investigations(row: Chosen, described: Function, setting: subjects.Setting, params: Params) -> list[Any]:
    env = job_env() | setting.variables
    if setting.own_folders:
        env["PYTHONPATH"] = os.pathsep.join(setting.own_folders)
    found: list[Any] = []
    for number, call in enumerate(row.calls, 1):
        load = partial(subjects.load, row, call, described, setting)
        shared: dict[str, Any] = {"device": call.device, "env": env, "label": f"call {number}"}
        found.append(
            KernelInvestigation(
                row.name, load, seed=params.seed, effort=params.effort, confirm=True, strict=False, **shared
            )
        )
        if row.target.kind == "operator":
            found.append(OperatorInvestigation(row.name, load, **shared))
    return found


def _check_requests(rows: list[Chosen], judged: list[Chosen], params: Params, ctx: Context) -> None:
    """A function that the user asked for, or gave a reference, must not pass by being absent."""
    with_reference = [pattern for pattern, entry in params.functions.items() if entry.reference]
    for pattern in dict.fromkeys([*params.only, *params.functions]):
        named = [row for row in rows if choice.is_named(row.name, row.target, pattern)]
        if any(row in judged for row in named):
            continue
        why = "it could not be checked; see the coverage"
        if not named:
            why = f"the workload called no such function; {suggest(pattern, [row.name for row in rows])}"
        if pattern in params.only or pattern in with_reference:
            ctx.check(f"checked/{pattern}", False, why)
        else:
            ctx.note(f"functions: {pattern}: {why}")


def _conclude(
    rows: list[Chosen],
    judged: list[Chosen],
    planned: dict[str, Sequence[Investigation]],
    described: dict[str, Function],
    setting: subjects.Setting,
    ctx: Context,
) -> None:
    unchecked = sum(1 for row in rows if row not in judged and not row.through)
    ctx.metric("functions_checked", len(judged))
    ctx.info("summary", f"{text.count(len(judged), 'function')} checked" + (f", {unchecked} not" if unchecked else ""))
    lacking = [row for row in judged if not described[row.name].reference]
    if lacking:
        written = entries.write(lacking, planned, setting, ctx.out)
        ctx.note(
            f"{text.count(len(lacking), 'function')} had no reference, and a kernel that is consistently wrong passes "
            "against itself" + (f"; {entries.JOB_FILE} has an entry for {written} of them" if written else "")
        )

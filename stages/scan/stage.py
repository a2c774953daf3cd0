"""A scan from start to end: record, choose, check, and say what was covered."""

import json
import os
import shutil
import sys
import sysconfig
from functools import partial
from pathlib import Path
from typing import Any

from jobrunner.api import Context, Failed
from jobrunner.base import text
from jobrunner.base.errors import suggest

from ..checker.core.selection import Selection
from ..checker.kernels.relations.slope import SLOPE
from ..internals import compiler, triton_sharing
from ..internals.imports import DYNAMO
from ..shared import devices, sharing_imports
from ..shared.isolate import preload
from . import Params, checking, choice, coverage, entries, scope, subjects
from .checking import Plan
from .recording.journal import Journal
from .workload import Workload
from .workloads.command import HOW_TO_BE_RECORDED
from .workloads.outcome import Outcome


def prepare_to_fork(params: Params) -> str:
    """Imports once what all the processes to come would, and returns the device."""
    device = devices.choose(params.device)
    if device == "cuda":  # on a CPU, a conftest may still want to set Triton up its own way
        preload(DYNAMO)
        triton_sharing.preload()
        triton_sharing.omit_line_numbers()
    return device


def scan(params: Params, device: str, ctx: Context) -> None:
    installed = json.loads(os.environ.get("JOBRUNNER_ENVIRONMENT", "{}"))
    packages = params.packages or installed.get("modules", [])
    if not packages:
        raise Failed("name the modules to scan under `packages`, or add an install stage")
    ctx.plan(scope.WORKLOAD, scope.RECORDING)
    ctx.info("device", device)
    # In the scratch folder, not among the results: the tensors may be private data.
    folder = Path(os.environ["JOBRUNNER_SCRATCH"], "recording")
    folder.mkdir()
    try:
        journal = Journal(folder)
        outcome = Workload(params, ctx, packages, journal, device, installed).record()
        is_whole = scope.report_workload(outcome, journal, ctx)
        if outcome.tests:
            ctx.info("tests", outcome.tests)
        for note in outcome.notes:
            ctx.note(note)
        if journal.targets:
            _judge_workload(outcome, journal, installed, ctx)
            check_recording(journal, params, device, ctx, is_whole=is_whole)
        else:
            nothing = f"nothing was seen: {_why_nothing(outcome, journal, packages)}"
            if is_whole or not outcome.ok:
                raise Failed(nothing)
            ctx.note(nothing)  # one may be in the part that is missing
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _judge_workload(outcome: Outcome, journal: Journal, installed: dict[str, Any], ctx: Context) -> None:
    ctx.check("workload", outcome.ok, outcome.detail, **({} if outcome.ok else {"outcome": "crashed"}))
    for package, (origin, _) in journal.imports.items():
        allowed = (sysconfig.get_path("purelib"), os.environ["JOBRUNNER_SCRATCH"])
        is_pinned = any(Path(origin).resolve().is_relative_to(Path(folder).resolve()) for folder in allowed)
        if package.partition(".")[0] in installed.get("modules", []) and not is_pinned:
            raise Failed(
                f"the workload imported {package} from {origin}, not from the pinned upstream; "
                f"to scan that copy, give `--package {package}` and no upstream"
            )


def _why_nothing(outcome: Outcome, journal: Journal, packages: list[str]) -> str:
    names = ", ".join(packages)
    if not outcome.ok:
        return outcome.detail
    if "started" not in journal.facts:
        return f"the command started no Python with the recorder; {HOW_TO_BE_RECORDED}"
    if not journal.imports:
        why = f"the workload never imported {names}"
    else:
        why = f"the workload made no call to a kernel, module, optimizer or function of tensors in {names}"
    return "; ".join(filter(None, [why, outcome.detail, outcome.hint]))


def check_recording(journal: Journal, params: Params, device: str, ctx: Context, *, is_whole: bool) -> None:
    journal.drop_lost_calls()
    chosen = choice.choose(
        journal.targets,
        device=device,
        most_calls=params.calls,
        is_interpreted="interpreted" in journal.facts,
        only=params.only,
        skip=params.skip,
        described=list(params.functions),
    )
    setting = _setting(journal, params, device)
    plans = checking.plan(chosen, setting, params)
    asked = scope.plan_functions(plans, Selection(tuple(params.select)), ctx)
    ctx.info("unreached", coverage.unreached(journal))

    def check() -> None:
        checking.run(plans, params, device, ctx, lambda: ctx.info("coverage", coverage.table(plans)))
        scope.report_functions(asked, plans, ctx)
        if not params.select:
            _check_requests(plans, params, ctx, is_workload_whole=is_whole)
            _conclude(asked, plans, setting, ctx)

    sharing_imports.run_after(partial(subjects.import_modules, chosen, setting), check, device)


def _setting(journal: Journal, params: Params, device: str) -> subjects.Setting:
    variables = {} if params.compile else dict(compiler.OFF_VARIABLES)
    if device == "cuda":  # cuDNN uses TF32 for some layouts only, which would look like the kernel's fault
        variables["NVIDIA_TF32_OVERRIDE"] = "0"
    if "interpreted" in journal.facts:
        variables["TRITON_INTERPRET"] = "1"
    # A test suite's copy is gone by the time that anyone runs a reproducer, and no kernel needs it.
    scratch = os.path.realpath(os.environ["JOBRUNNER_SCRATCH"])
    folders = [folder for _, path in journal.imports.values() for folder in path]
    lasting = [folder for folder in dict.fromkeys(folders) if not os.path.realpath(folder).startswith(scratch)]
    own_folders = [each for each in lasting if each not in sys.path]
    return subjects.Setting(journal.folder, lasting, variables, own_folders, "allocator" in journal.facts)


def _check_requests(plans: list[Plan], params: Params, ctx: Context, *, is_workload_whole: bool) -> None:
    """A function that the user asked for, or gave a reference, must not pass by being absent."""
    with_reference = [pattern for pattern, entry in params.functions.items() if entry.reference]
    for pattern in dict.fromkeys([*params.only, *params.functions]):
        named = [plan for plan in plans if choice.is_named(plan.chosen.name, plan.chosen.target, pattern)]
        if any(plan.chosen.why_not != choice.LEFT_OUT for plan in named):
            if pattern in with_reference and all(plan.chosen.through for plan in named):
                ctx.unjudged(named[0].chosen.name, "no call of it could be saved, so its reference was not used")
            continue  # the stage is incomplete unless it is checked
        if named:
            why = f"{named[0].chosen.name} was {choice.LEFT_OUT}"
        else:
            why = f"the workload called no such function; {suggest(pattern, [plan.chosen.name for plan in plans])}"
        if pattern not in params.only and (named or pattern not in with_reference):
            ctx.note(f"functions: {pattern}: {why}")
        elif named or is_workload_whole:
            ctx.check(f"checked/{pattern}", False, why, outcome="crashed")
        else:
            ctx.unjudged(pattern, why)


def _conclude(asked: list[Plan], plans: list[Plan], setting: subjects.Setting, ctx: Context) -> None:
    judged = [plan for plan in plans if plan.calls_judged]
    unchecked = sum(1 for plan in asked if not plan.calls_judged and coverage.gap(plan, plans))
    if judged:
        ctx.metric("functions_checked", len(judged))
    summary = f"{text.count(len(judged), 'function')} checked"
    if in_part := sum(1 for plan in judged if coverage.gap(plan, plans)):
        summary += f", {in_part} of them only in part"
    if unchecked:
        summary += f"; {unchecked} not checked"
    if watched := sum(1 for plan in asked if coverage.is_only_watched(plan)):
        summary += f"; {watched} only watched for NaN"
    if left_out := len(plans) - len(asked):
        summary += f"; {left_out} left out"
    if cut := sum(1 for plan in plans if plan.cases_cut):
        summary += f"; {cut} cut short, at {coverage.depth(plans)} in all"
        detail = f"{text.count(cut, 'function')} cut short; `not_covered` names the cases that did not run"
        ctx.check("finished", True, detail, unjudged=True)
        ctx.note(f"not all the cases of {text.count(cut, 'function')} ran; a longer `check_time` allows more")
    ctx.info("summary", summary)
    lacking = [plan for plan in judged if not plan.described.reference]
    amounts = {"checked": len(judged), "in_part": in_part, "without_reference": len(lacking)}
    through = sum(1 for plan in asked if plan.chosen.through and not (plan.calls_judged or coverage.gap(plan, plans)))
    ctx.info(
        "functions", amounts | {"through": through, "watched": watched, "left_out": left_out, "unchecked": unchecked}
    )
    faults = [fault for plan in plans for each in plan.investigations for fault in each.findings.faults]
    if any(fault.words == SLOPE.words for fault in faults):
        ctx.note("if a gradient is not meant to be the derivative, say `surrogate: true` under `functions`")
    if lacking:
        note = (
            f"{text.count(len(lacking), 'function')} had no reference, "
            "and one that is consistently wrong passes against itself"
        )
        written = entries.write(lacking, setting, ctx.out)
        ctx.note(f"{note}; {entries.JOB_FILE} is ready for the references of {written}" if written else note)

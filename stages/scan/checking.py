"""The second half of a scan: handing the chosen calls to the checker, within the time that there is."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import partial

from jobrunner.api import Context

from ..checker.investigation import Investigation
from ..checker.kernels.kernel import KernelInvestigation
from ..shared import devices
from ..shared.investigating import investigate
from ..shared.publishing import Publisher, job_env
from . import Function, Params, choice, subjects
from .choice import Chosen
from .operator_checks import OperatorInvestigation

_SECONDS = {"quick": 70, "normal": 140, "thorough": 900}
_SHARE_OF_FIRST_CALLS = 0.6


@dataclass
class Plan:
    """One function. `by_call` has the investigations of each chosen call: the checker's, then any of an operator."""

    chosen: Chosen
    described: Function
    by_call: list[list[Investigation]] = field(default_factory=list)

    @property
    def investigations(self) -> list[Investigation]:
        return [investigation for group in self.by_call for investigation in group]

    @property
    def calls_judged(self) -> int:
        return sum(any(map(_has_judged, group)) for group in self.by_call)


def _has_judged(investigation: Investigation) -> bool:
    return any(result.failed or result.outcome == "passed" for result in investigation.findings.results)


def plan(chosen: Chosen, setting: subjects.Setting, params: Params) -> Plan:
    planned = Plan(chosen, _description(chosen, params))
    env = job_env() | setting.variables
    if setting.own_folders:
        env["PYTHONPATH"] = os.pathsep.join(setting.own_folders)
    confirmed: set[str] = set()
    for number, call in enumerate(chosen.calls, 1):
        load, label = partial(subjects.load, chosen, call, planned.described, setting), f"call {number}"
        # Without a reference, nothing would reject sizes that no longer fit a module's weights or a table.
        keeps_given = (call.has_module or choice.has_related_integers(call)) and not planned.described.reference
        group: list[Investigation] = [
            KernelInvestigation(
                chosen.name,
                load,
                device=call.device,
                seed=params.seed,
                effort=params.effort,
                env=env,
                label=label,
                confirm=True,
                confirmed=confirmed,
                keeps_given=keeps_given,
                strict=False,
            )
        ]
        if chosen.target.kind == "operator":
            group.append(OperatorInvestigation(chosen.name, load, device=call.device, label=label, env=env))
        planned.by_call.append(group)
    return planned


def _description(chosen: Chosen, params: Params) -> Function:
    """From all the entries of `functions` that name it. A later one adds to the earlier."""
    merged = nothing = Function()
    for pattern, entry in params.functions.items():
        if choice.is_named(chosen.name, chosen.target, pattern):
            given = {key.name: getattr(entry, key.name) for key in fields(entry)}
            merged = replace(merged, **{key: value for key, value in given.items() if value != getattr(nothing, key)})
    return merged


def run(plans: list[Plan], params: Params, device: str, ctx: Context, show_coverage: Callable[[], None]) -> None:
    """Every function's first call goes before any further one, which then need not confirm the same faults again."""
    first = [each for planned in plans for group in planned.by_call[:1] for each in group]
    further = [
        each
        for position in range(1, params.calls)
        for planned in plans
        for group in planned.by_call[position : position + 1]
        for each in group
    ]
    publisher = Publisher(ctx, [*first, *further])
    check = partial(
        investigate,
        workers=params.workers or devices.workers(device == "cuda"),
        patience=params.case_timeout,
        mix_subjects=True,
        on_finished=publisher.finish,
    )
    seconds, began = params.check_time or _SECONDS[params.effort], time.monotonic()
    check(first, budget=seconds * _SHARE_OF_FIRST_CALLS if further else seconds)
    show_coverage()  # already, in case the stage is stopped
    time_left = seconds - (time.monotonic() - began)
    check(further, budget=max(time_left, seconds * (1 - _SHARE_OF_FIRST_CALLS) / 2))
    show_coverage()

"""The second half of a scan: handing the chosen calls to the checker, within the time that there is."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import partial

from jobrunner.api import Context

from ..checker.core.allowance import Allowance
from ..checker.core.investigation import Investigation
from ..checker.core.selection import Selection
from ..checker.kernels.investigation import KernelInvestigation
from ..checker.kernels.suspects import Standard
from ..shared import devices
from ..shared.investigating import investigate
from ..shared.publishing import Publisher
from . import Function, Params, choice, subjects
from .choice import Chosen
from .operator_checks import OperatorInvestigation

_SECONDS = {"cuda": {"quick": 45, "normal": 80, "thorough": 900}, "cpu": {"quick": 70, "normal": 140, "thorough": 900}}
_SECONDS_BETWEEN_SHOWINGS = 20
# In tiers. A further call's layouts and options are about as telling as the first call's other sizes.
_DELAY_OF_A_FURTHER_CALL = 1


@dataclass
class Plan:
    """One function. `by_call` has the investigations of each chosen call: the checker's, then any of an operator."""

    chosen: Chosen
    described: Function
    is_narrowed: bool = False
    by_call: list[list[Investigation]] = field(default_factory=list)

    @property
    def investigations(self) -> list[Investigation]:
        return [investigation for group in self.by_call for investigation in group]

    @property
    def cases_run(self) -> int:
        return sum(each.findings.cases_run for each in self.investigations)

    @property
    def cases_cut(self) -> int:
        return sum(each.findings.cases_cut for each in self.investigations)

    @property
    def calls_judged(self) -> int:
        return sum(any(map(_has_judged, group)) for group in self.by_call)


def _has_judged(investigation: Investigation) -> bool:
    return any(result.failed or result.outcome == "passed" for result in investigation.findings.results)


def plan(chosen: Chosen, setting: subjects.Setting, params: Params) -> Plan:
    planned = Plan(chosen, _description(chosen, params), is_narrowed=bool(params.select))
    env = dict(setting.variables)
    if setting.own_folders:
        env["PYTHONPATH"] = os.pathsep.join(setting.own_folders)
    standard = Standard(confirm=True, keeps_recorded_values=params.keep_recorded_values)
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
                standard=standard,
                keeps_given=keeps_given,
                strict=False,
            )
        ]
        if chosen.target.kind == "operator":
            group.append(
                OperatorInvestigation(chosen.name, load, device=call.device, label=label, env=env, standard=standard)
            )
        for investigation in group:
            investigation.delay = _DELAY_OF_A_FURTHER_CALL if number > 1 else 0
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
    selection = Selection(tuple(params.select))
    investigations = [each for planned in plans for each in planned.investigations if selection.may_concern(each.name)]
    publisher = Publisher(ctx, investigations, selection, time_key="check_time")
    next_showing = 0.0

    def finish(investigation: Investigation) -> None:
        nonlocal next_showing
        publisher.finish(investigation)
        if time.monotonic() > next_showing:
            show_coverage()  # already, in case the stage is stopped
            next_showing = time.monotonic() + _SECONDS_BETWEEN_SHOWINGS

    seconds = params.check_time or _SECONDS[device][params.effort]
    investigate(
        investigations,
        workers=params.workers or devices.workers(device == "cuda"),
        patience=params.case_timeout,
        allowance=Allowance(seconds, publisher.has_new_failure if params.stop_at_first_fault else None),
        mix_subjects=True,
        on_finished=finish,
    )
    publisher.conclude()
    show_coverage()

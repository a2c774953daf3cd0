"""The second half of a scan: handing the chosen calls to the checker, within the time that there is."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import partial

from jobrunner.api import Context

from ..checker.core.allowance import Allowance
from ..checker.core.investigation import Investigation
from ..checker.core.selection import Selection
from ..checker.faults.merging import Variants
from ..checker.kernels.investigation import KernelInvestigation
from ..checker.kernels.sources.inputs import Effort
from ..checker.kernels.suspects import Standard
from ..shared import devices
from ..shared.investigating import investigate
from ..shared.publishing import Publisher
from . import Function, Params, choice, language_models, optimizer_checks, subjects
from .choice import Chosen
from .drift import Drift
from .operator_checks import OperatorInvestigation
from .recording.journal import Call
from .watched import WatchedCalls

_SECONDS = {"cuda": {"quick": 45, "normal": 80, "thorough": 900}, "cpu": {"quick": 70, "normal": 140, "thorough": 900}}
_SECONDS_BETWEEN_SHOWINGS = 20
# In tiers. A further call's layouts and options are about as telling as the first call's other sizes.
_DELAY_OF_A_FURTHER_CALL = 1
# Plain code waits until the kernels have had their other sizes too.
_DELAY_BEHIND_KERNELS = 2
# It has no blocks of its own, so few sizes show as much as many.
_EFFORT_FOR_PLAIN_CODE: dict[str, Effort] = {"quick": "quick", "normal": "quick", "thorough": "normal"}


@dataclass
class Plan:
    """One function. `by_call` has the investigations of each chosen call: the checker's, then any others."""

    chosen: Chosen
    described: Function
    is_narrowed: bool = False
    by_call: list[list[Investigation]] = field(default_factory=list)
    watched: WatchedCalls | None = None

    @property
    def investigations(self) -> list[Investigation]:
        replays = [investigation for group in self.by_call for investigation in group]
        return [self.watched, *replays] if self.watched else replays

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


def plan(chosen: list[Chosen], setting: subjects.Setting, params: Params) -> list[Plan]:
    has_kernels, variants = any(each.target.is_kernel and each.calls for each in chosen), Variants()
    plans = [Plan(each, _description(each, params), is_narrowed=bool(params.select)) for each in chosen]
    for planned in plans:
        row = planned.chosen
        if row.was_watched:
            planned.watched = WatchedCalls(row.name, row.not_finite)
        standard = Standard(confirm=True, keeps_recorded_values=params.keep_recorded_values)
        for number, call in enumerate(row.calls, 1):
            if row.target.kind == "optimizer":
                group: list[Investigation] = [
                    optimizer_checks.investigation(row, call, planned.described, setting, variants, params.seed)
                ]
            elif call.is_language_model:
                load = partial(subjects.load_model, row.target, call, setting)
                group = [
                    language_models.investigation(row.name, load, device=call.device, seed=params.seed, env=setting.env)
                ]
            else:
                group = _of_a_call(planned, call, f"call {number}", setting, params, standard)
            for investigation in group:
                investigation.is_further = number > 1
                investigation.delay = _DELAY_OF_A_FURTHER_CALL * (number > 1)
                if has_kernels and not row.target.is_kernel:
                    investigation.delay += _DELAY_BEHIND_KERNELS
                    investigation.has_grace = False
            planned.by_call.append(group)
    return plans


def _of_a_call(
    planned: Plan, call: Call, label: str, setting: subjects.Setting, params: Params, standard: Standard
) -> list[Investigation]:
    chosen, described = planned.chosen, planned.described
    load, is_kernel = partial(subjects.load, chosen, call, described, setting), chosen.target.is_kernel
    # Without a reference, nothing would reject sizes that no longer fit a module's weights, a config or a table.
    is_tied = call.has_module or call.has_objects or choice.has_related_integers(call)
    is_sketched_apart = call.has_module or not is_kernel
    group: list[Investigation] = [
        KernelInvestigation(
            chosen.name,
            load,
            device=call.device,
            seed=params.seed,
            effort=params.effort if is_kernel or described.reference else _EFFORT_FOR_PLAIN_CODE[params.effort],
            env=setting.env,
            label=label,
            standard=standard,
            keeps_given=is_tied and not described.reference,
            strict=False,
            takes_sketches=not is_sketched_apart,
        )
    ]
    if is_sketched_apart:
        group.append(Drift(chosen.name, load, device=call.device, seed=params.seed, case=label))
    if chosen.target.kind == "operator":
        group.append(
            OperatorInvestigation(
                chosen.name, load, device=call.device, label=label, env=setting.env, standard=standard
            )
        )
    return group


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

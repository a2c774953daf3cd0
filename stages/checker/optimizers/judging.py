"""What runs in a worker: planning, judging one case, and finding where the optimizer's code is."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from jobrunner.base.sketches import Sketch

from ...internals.launches import Launches
from ..core import errors, sketching
from ..faults import locations
from ..faults.failures import CaseResult
from . import inputs
from .cases import Edit, OptimizerCase
from .faults import case_of
from .planner import Plan, Planner, parts_of
from .playing import NotRun, Player, is_repeatable, play
from .relations import RELATIONS
from .relations.accuracy import FIRST_RUN, OFF
from .scenario import Scenario
from .subject import Subject

# Up to this many times its limit, a failure counts only if one of the other draws fails too.
_NEAR_MISS, _OTHER_DRAWS = 1.5, 2


@dataclass(frozen=True)
class Places:
    """Where an optimizer's code is, as `file:line`. `kernel` is its Triton kernel, if it has just one."""

    step: str | None = None
    checkpoint: str | None = None
    kernel: str | None = None

    def of(self, failure: CaseResult) -> str | None:
        events = case_of(failure).scenario.events
        if failure.symptom in (OFF, FIRST_RUN):
            return self.kernel or self.step
        return (self.checkpoint if events and "change" not in events else None) or self.step


def plan(subject: Subject) -> Plan:
    planner = Planner(subject)
    for relation in RELATIONS:
        planner.plan.cases += list(relation.cases(planner))
    return planner.plan


def _check(subject: Subject, case: OptimizerCase) -> CaseResult:
    result = replace(case.announced(subject.audit.label), outcome="passed")
    try:
        return case.relation.check(subject, case, result)
    except NotRun as error:
        return replace(result, outcome="not run", detail=str(error))
    except Exception as error:
        if errors.is_out_of_memory(error):
            return replace(result, outcome="not run", detail=errors.NO_MEMORY, lacked_memory=True)
        # Few optimizers take sparse tensors, and the others need not say so politely.
        is_sparse = case.scenario.sparse == "tensor" and not errors.is_device_fault(error)
        if is_sparse or (any(edit.may_refuse for edit in case.each(Edit)) and errors.is_refusal(error)):
            return replace(result, outcome="refused", detail=errors.describe(error))
        return result.raised(error, "it")


def judge(subject: Subject, case: OptimizerCase) -> Iterator[CaseResult | Sketch]:
    yield case.announced(subject.audit.label)
    result = _check(subject, case)
    if result.failed and result.defects[0].excess < _NEAR_MISS and result.symptom != FIRST_RUN:
        seeds = (subject.audit.seed + 1 + draw for draw in range(_OTHER_DRAWS))
        others = (_check(Subject(replace(subject.audit, seed=seed), subject.callables), case) for seed in seeds)
        if all(other.outcome == "passed" for other in others):
            detail = f"{result.detail}, but within its limit on {_OTHER_DRAWS} other draws"
            result = replace(result, outcome="passed", detail=detail, defects=(), errors={})
    # What is left is no matter of chance, so the search for causes must not take two slight failures for one.
    result.defects = tuple(replace(defect, excess=math.inf) for defect in result.defects)
    has_run = result.outcome in ("passed", "wrong", "vacuous")
    rounding = case.relation.rounding(subject, case, result) if has_run else None
    yield result
    if rounding is None:
        return
    scenario = case.scenario
    update = play(subject, "candidate", scenario).flat
    if subject.is_repeatable is None:
        subject.is_repeatable = is_repeatable(subject, replace(scenario, steps=3))
    if subject.is_repeatable:  # or it would seem to change in every comparison
        # The other steps' gradients come from the same generator as the last one's.
        given = [inputs.weights(subject, scenario, 0), inputs.gradient(subject, scenario, 0, scenario.steps - 1)]
        digest = sketching.digest_of(given, scenario, sorted(subject.given_options("candidate").items()))
        yield sketching.sketch(case.title, "update", update, digest, rounding, headline=case.family == "trajectory")


def locate(subject: Subject, scenario: Scenario) -> Places:
    """Watching its kernels stops autotuning, so this is a run apart."""
    player, launches = Player(subject, "candidate", scenario), Launches()
    with suppress(Exception), launches.watching():
        player.step(0)
    kernels, optimizer = set(launches.functions), type(parts_of(player.optimizer)[0])
    audits_torch = str(subject.audit.refs["candidate"]).startswith("torch.")

    def first_own(*methods: str) -> str | None:
        """What it inherits from torch does not hold its fault."""
        found = filter(None, (locations.of_callable(optimizer, method) for method in methods))
        return next((each for each in found if audits_torch or not each.startswith("torch/")), None)

    return Places(
        step=first_own("step", "__init__"),
        checkpoint=first_own("state_dict", "load_state_dict"),
        kernel=locations.of_callable(kernels.pop()) if len(kernels) == 1 else None,
    )

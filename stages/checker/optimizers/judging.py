"""Running one case in a worker, and making a failing one smaller."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

from jobrunner.base.sketches import Sketch

from ..core import errors, sketching
from ..core.results import Result
from . import accuracy, behaviour, inputs, measures, simulated
from .cases import ACCURACY_QUESTIONS, Case, Question, Scenario
from .playing import play_afresh
from .subject import Subject
from .verdicts import NotRun, Verdict

_ANSWERS: dict[Question, Callable[[Subject, Case], Verdict]] = {
    "overall error": accuracy.follows_reference,
    "worst error": accuracy.follows_reference,
    "bias": accuracy.keeps_small_updates,
    "finite": accuracy.stays_finite,
    "same": behaviour.same_as_control,
    "simulated steps": simulated.follows_simulator,
    "idle weights": behaviour.idle_weights,
    "idle state": behaviour.idle_state,
    "gradients unchanged": behaviour.gradients_unchanged,
    "huge": behaviour.huge,
}
_FEWER_STEPS = (1, 2, 4, 8)


def announce(label: str, case: Case) -> Result:
    return Result(f"{case.check}/{label}", "running", case=case.name, where=dict(case.where))


def judge(subject: Subject, case: Case) -> tuple[Result, Verdict | None]:
    """There is no verdict if something raised."""
    result = announce(subject.audit.label, case)
    try:
        verdict = _ANSWERS[case.question](subject, case)
    except NotRun as error:
        return replace(result, outcome="not run", detail=str(error)), None
    except Exception as error:
        if errors.is_out_of_memory(error):
            return replace(result, outcome="not run", detail=errors.NO_MEMORY), None
        # Few optimizers take sparse tensors, and the others need not say so politely.
        is_sparse = case.scenario.sparse == "tensor" and not errors.is_device_fault(error)
        if is_sparse or (case.may_refuse and errors.is_refusal(error)):
            return replace(result, outcome="refused", detail=errors.describe(error)), None
        return replace(result, outcome="crashed", detail=errors.describe(error), traceback=errors.trace(error)), None
    figures = {"error": verdict.error, "allowed": verdict.allowed}
    data = {key: float(f"{value:.4g}") for key, value in figures.items() if value is not None}
    where = {**case.where, **verdict.where}
    result = replace(result, outcome=verdict.outcome, detail=verdict.detail, data=data, where=where)
    if verdict.outcome == "wrong" and verdict.error is not None:
        result.errors = {"update": verdict.error}
    return result, verdict


def _is_repeatable(subject: Subject, scenario: Scenario) -> bool:
    """An optimizer with a random source of its own would seem to change in every comparison."""
    first, second = (measures.flat(play_afresh(subject, "candidate", scenario)) for _ in range(2))
    return bool((first.nan_to_num() == second.nan_to_num()).all())


def sketch(subject: Subject, case: Case, verdict: Verdict) -> Sketch | None:
    if verdict.update is None:
        return None
    scenario = case.scenario
    if subject.is_repeatable is None:
        subject.is_repeatable = _is_repeatable(subject, replace(scenario, steps=3))
    if not subject.is_repeatable:
        return None
    # The other steps' gradients come from the same generator as the last one's.
    given = [inputs.weights(subject, scenario, 0), inputs.gradient(subject, scenario, 0, scenario.steps - 1)]
    digest = sketching.digest_of(given, scenario, sorted(subject.given_options("candidate").items()))
    is_headline = case.check == "trajectory"
    return sketching.sketch(case.title, "update", verdict.update, digest, verdict.rounding, headline=is_headline)


def _smaller(case: Case, result: Result) -> Iterator[Case]:
    """Smallest first."""
    scenario = case.scenario
    if case.check == "sizes" and "shape" in result.where:
        scenario = replace(scenario, shapes=(tuple(result.where["shape"]),))
    for steps in (*(steps for steps in _FEWER_STEPS if steps < scenario.steps), scenario.steps):
        simulated_in = case.simulated_in and replace(case.simulated_in, steps=steps)
        yield replace(case, scenario=replace(scenario, steps=steps), simulated_in=simulated_in)


def can_shrink(case: Case, result: Result) -> bool:
    return result.outcome == "wrong" and case.question in ACCURACY_QUESTIONS and case.question != "bias"


def shrink(subject: Subject, case: Case, result: Result) -> tuple[Case, Result]:
    """Keeps to the same fault: the smaller case must be at least half as wrong, and not a near thing."""
    for smaller in _smaller(case, result):
        found, _ = judge(subject, smaller)
        if found.outcome != "wrong":
            continue
        error = found.data["error"]
        is_alike = math.isfinite(error) == math.isfinite(result.data["error"]) and 2 * error >= result.data["error"]
        if is_alike and error > 2 * found.data["allowed"]:
            return smaller, found
    return case, result

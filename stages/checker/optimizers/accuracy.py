"""Whether an optimizer's updates are the reference's, within what rounding or its own method explains."""

import math
import re
from dataclasses import replace

import torch

from . import inputs, measures
from .any_optimizer import keywords_of
from .cases import Case, Scenario
from .playing import play
from .subject import Observation, Subject
from .verdicts import NOT_FINITE, Verdict, play_reference

# Multiples of the baseline's error. A simulator has the method's own; plain rounding varies more with the code.
_MARGINS = {"simulator": 2, "rounded": 6}
SHOWS_NOTHING = 0.75
_FLOAT32_ROUNDING = 2.0**-24
# The roundings of one step's arithmetic, with approximate division and square root.
_ROUNDINGS_IN_A_STEP = 32
# The visible weights are rounded once more at the end, and 16-bit states drift by a few percent.
_BIAS_LIMIT = 0.15
_NEXT_TO_NOTHING = 0.05
_PROMISES_SMALL_UPDATES = re.compile(r"kahan|compensat|stochastic_?round|master_?(weight|param|$)", re.IGNORECASE)


def _float32_error(scenario: Scenario, run: Observation) -> float:
    """What sound float32 arithmetic may add where the baseline happens to round well.

    A kernel holds a decay rate as a float32, so `1 - rate` loses digits. And a factor such as `1 - lr * decay` is
    rounded the same way at every step, which adds up in proportion to the weights.
    """
    update = float(measures.flat(run).square().mean().sqrt())
    weights_per_update = scenario.weight_scale / update if update else 0.0
    roundings = _ROUNDINGS_IN_A_STEP + 1 / (1 - run.slowest_rate) + scenario.steps * weights_per_update
    return _FLOAT32_ROUNDING * roundings


def _limit_and_rounding(subject: Subject, case: Case, measure: measures.Measure) -> tuple[float, float]:
    """The error that a correct candidate may have, and how far two correct versions of it may be apart."""
    scenario = case.simulated_in or case.scenario
    truth = play_reference(subject, "truth", scenario)
    baseline = play_reference(subject, subject.baseline, scenario)
    own_error, floor = measures.distance(measure, baseline, truth), _float32_error(scenario, truth)
    if subject.audit.tolerance:
        limit = max(subject.audit.tolerance, min(_MARGINS.values()) * own_error)
    else:
        limit = _MARGINS[subject.baseline] * own_error + floor
    # Two builds of a lossy method differ only where a value tips into the next code.
    share = 0.25 if subject.baseline == "simulator" else 2
    rounding = share * measures.overall(measures.flat(baseline), measures.flat(truth)) + floor
    return limit, min(rounding, 1.0)


def follows_reference(subject: Subject, case: Case) -> Verdict:
    scenario = case.scenario
    truth = play_reference(subject, "truth", scenario)
    if not measures.is_finite(truth):
        return Verdict("vacuous", "the reference has no finite answer")
    if not measures.flat(truth).any():
        return Verdict("vacuous", "the reference does not move the weights")
    measure = measures.worst if case.question == "worst error" else measures.overall
    allowed, rounding = _limit_and_rounding(subject, case, measure)

    got = play(subject, "candidate", scenario)
    errors = measures.by_parameter(measure, got, truth)
    error, where = max(errors), {}
    if case.question == "worst error":
        shape = list(scenario.shapes[errors.index(error)])
        what = f"in a parameter of shape {shape}, the worst element's update is off by"
        where = {"shape": shape} if len(errors) > 1 else {}
    else:
        what = f"relative error of the update over {scenario.steps} steps"
        if error > allowed:
            but_for_ties = measures.distance(measures.overall_but_for_ties, got, truth)
            if but_for_ties <= allowed:
                error, what = but_for_ties, f"{what}, but for a few near-ties,"
    detail = f"{what} {error:.3g} ({allowed:.2g} allowed)" if measures.is_finite(got) else NOT_FINITE

    verdict = Verdict("passed", detail, error, allowed, where, measures.flat(got), rounding)
    if not math.isfinite(allowed):
        who = "the simulator" if subject.baseline == "simulator" else f"in {subject.audit.dtype}, the reference"
        return replace(verdict, outcome="vacuous", detail=f"{who} has no finite answer")
    if error > allowed:
        return replace(verdict, outcome="wrong")
    if allowed >= SHOWS_NOTHING:
        return replace(verdict, outcome="vacuous", detail=f"at this precision, doing nothing would pass: {detail}")
    if case.effect is not None and case.effect <= allowed + error:
        return replace(verdict, outcome="vacuous", detail=f"at this precision, ignoring it could pass: {detail}")
    return verdict


def stays_finite(subject: Subject, case: Case) -> Verdict:
    """Without a reference. The numbers still go into a sketch, to be compared with another release's."""
    got = play(subject, "candidate", case.scenario)
    update = measures.flat(got)
    if not measures.is_finite(got):
        return Verdict("wrong", NOT_FINITE, math.inf, update=update)
    # The weights are rounded at each step, and those errors add up like a random walk.
    size = float(update.square().mean().sqrt()) or case.scenario.weight_scale
    stored = torch.finfo(subject.dtype).eps * math.sqrt(case.scenario.steps) * (1 + case.scenario.weight_scale / size)
    rounding = min(1.0, stored + _float32_error(case.scenario, got))
    return Verdict("vacuous", "finite, but there is no reference", update=update, rounding=rounding)


def _promises_small_updates(subject: Subject, got: Observation) -> bool:
    """Whether its name, an option that is on, or a part of its state speaks of a way to keep them."""
    factory = subject.factory("candidate")
    defaults = {key: each.default for key, each in keywords_of(factory).items() if each.default is not each.empty}
    options = {**defaults, **subject.given_options("candidate")}
    words = {key: value for key, value in options.items() if _PROMISES_SMALL_UPDATES.search(key)}
    if any(value is not None for value in words.values()):
        return any(words.values())
    return any(map(_PROMISES_SMALL_UPDATES.search, [getattr(factory, "__name__", ""), *got.state_keys]))


def keeps_small_updates(subject: Subject, case: Case) -> Verdict:
    """Steps far below the weights' spacing. Plain rounding loses them all, which is no fault unless it was promised."""
    scenario = case.scenario
    start = inputs.weights(subject, scenario, len(scenario.shapes) - 1)
    truth = play_reference(subject, "truth", scenario).updates[-1]
    if not (truth.isfinite().all() and truth.any()):
        return Verdict("vacuous", "the reference gives no update to judge by")
    got = play(subject, "candidate", scenario)
    error = measures.bias(got.updates[-1], truth, start)
    allowed = max(_BIAS_LIMIT, subject.audit.tolerance or 0)
    detail = f"steps below the weights' spacing add up with a bias of {error:.3g} ({allowed:.2g} allowed)"
    if error <= allowed:
        return Verdict("passed", detail, error, allowed)

    promised = subject.audit.keeps_small_updates
    if promised is None:
        plain = play_reference(subject, "rounded", scenario).updates[-1]
        reference_keeps_them = measures.bias(plain, truth, start) <= allowed
        # Whoever moves weights that plain rounding leaves alone is trying to keep them.
        tries_to = plain.norm() < _NEXT_TO_NOTHING * truth.norm() and got.updates[-1].norm() > truth.norm() / 4
        promised = reference_keeps_them or bool(tries_to) or _promises_small_updates(subject, got)
    if promised:
        return Verdict("wrong", detail if measures.is_finite(got) else NOT_FINITE, error, allowed)
    return Verdict(
        "vacuous", "it loses small updates, as plain rounding does; `keeps_small_updates` makes that a fault"
    )

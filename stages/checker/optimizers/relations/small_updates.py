"""Steps far below the spacing of 16-bit weights add up. Plain rounding loses them, a fault only if it was promised."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from ...faults.failures import CaseResult, Symptom
from .. import inputs, measures
from ..any_optimizer import keywords_of
from ..cases import NOT_FINITE, Edit, OptimizerCase, Relation, measured, vacuous
from ..planner import Planner
from ..playing import play, play_reference
from ..reproducer import Script
from ..subject import Observation, Subject

BIASED = Symptom("biased", key="small updates")
_STEPS, _STEPS_PER_SPACING = 128, 8
# The visible weights are rounded once more at the end, and 16-bit states drift by a few percent.
_BIAS_LIMIT = 0.15
_NEXT_TO_NOTHING = 0.05
_PROMISES = re.compile(r"kahan|compensat|stochastic_?round|master_?(weight|param|$)", re.IGNORECASE)


def _bias(got: Tensor, wanted: Tensor, weights: Tensor) -> float:
    """The share of the update that is missing or too much, on average. Rounding at random has none.

    It is taken for each sign of the weight and of the update apart, as rounding one way would cancel over all.
    """
    signs = [(weights.sign() == first) & (wanted.sign() == second) for first in (-1, 1) for second in (-1, 1)]
    return max(measures.share((got - wanted)[each].sum().abs(), wanted[each].sum().abs()) for each in signs)


def _is_promised(subject: Subject, got: Observation) -> bool:
    """Whether its name, an option that is on, or a part of its state speaks of a way to keep them."""
    factory = subject.factory("candidate")
    defaults = {key: each.default for key, each in keywords_of(factory).items() if each.default is not each.empty}
    values = [value for key, value in (defaults | subject.given_options("candidate")).items() if _PROMISES.search(key)]
    if any(value is not None for value in values):
        return any(values)
    return any(map(_PROMISES.search, [getattr(factory, "__name__", ""), *got.state_keys]))


class SmallUpdates(Relation):
    def cases(self, planner: Planner) -> Iterator[OptimizerCase]:
        if not planner.audit.has("reference") or planner.subject.dtype == torch.float32:
            return
        start, limits = replace(planner.steady, steps=_STEPS, even_weights=True), torch.finfo(planner.subject.dtype)
        scale = 2.0 ** math.ceil(math.log2(_STEPS_PER_SPACING * planner.update_size(start) / _STEPS / limits.eps))
        phrase = "steps are far smaller than the spacing of 16-bit weights"
        edit = Edit(phrase=phrase, cause="small updates", fields={"weight_scale": scale})
        case = planner.case(self, start).named("small_updates", "", edit)
        too_large = replace(case, settled=("not run", f"{case.dtype} cannot hold weights that are large enough"))
        yield too_large if 4 * scale > limits.max else case

    def check(self, subject: Subject, case: OptimizerCase, result: CaseResult) -> CaseResult:
        scenario = case.scenario
        start = inputs.weights(subject, scenario, len(scenario.shapes) - 1)
        truth = play_reference(subject, "truth", scenario).updates[-1]
        if not (truth.isfinite().all() and truth.any() and case.variations and scenario.steps == _STEPS):
            return vacuous(result, "the reference gives no update to judge by")
        got = play(subject, "candidate", scenario)
        error, allowed = _bias(got.updates[-1], truth, start), max(_BIAS_LIMIT, subject.audit.tolerance or 0)
        detail = f"steps below the weights' spacing add up with a bias of {error:.3g} ({allowed:.2g} allowed)"
        promised = subject.audit.keeps_small_updates
        if error > allowed and promised is None:
            plain = play_reference(subject, "rounded", scenario).updates[-1]
            # Whoever moves weights that plain rounding leaves alone is trying to keep them.
            tries_to = plain.norm() < _NEXT_TO_NOTHING * truth.norm() and got.updates[-1].norm() > truth.norm() / 4
            promised = _bias(plain, truth, start) <= allowed or bool(tries_to) or _is_promised(subject, got)
        if error <= allowed or promised:
            return measured(result, BIASED, error, allowed, detail if got.is_finite else NOT_FINITE)
        return vacuous(
            result, "it loses small updates, as plain rounding does; `keeps_small_updates` makes that a fault"
        )

    def script(self, script: Script) -> list[str]:
        return script.against_reference(
            "signs = [(start[-1].sign() == a) & (wanted[-1].sign() == b) for a in (-1, 1) for b in (-1, 1)]",
            "errors = [((got[-1] - wanted[-1])[each].sum() / wanted[-1][each].sum()).abs() for each in signs]",
        )

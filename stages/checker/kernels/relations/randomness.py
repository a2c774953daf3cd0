"""A random function has the right distribution, and differs from call to call.

Both sides are called under the same seeds, and the differences of their statistics are put to a t-test. That is as
strict as rounding where they draw the same numbers, and allows for chance where each has a stream of its own.
"""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from ...faults.failures import Defect, Symptom, amount_off
from ...numerics.compare import GROSS, NUMBERS, Blind, Verdict, margin_for
from ..execution.call import Values, call_seed, differ, execute
from ..execution.tensors import TensorId
from ..sources.sides import Side
from .accuracy import rule_for
from .relation import Relation, Verdicts

if TYPE_CHECKING:
    from ..examination import Examination
    from ..reproducer import Script

_DRAWS, _FURTHER_CALLS = 16, 8
# In standard errors. Chance exceeds the first about once in five million times, and the second once in ten billion.
_LIMIT_OF_THE_WHOLE, _LIMIT_OF_AN_ELEMENT = 9, 16
_DISTRIBUTION = Symptom("distribution", is_inherited=True)
_THE_SAME_EACH_TIME = Symptom("the same each time", names_its_cause=True)


def statistics(x: Tensor, anchor: Tensor) -> Tensor:
    """How much of one right draw is in it, how far it is from that, and its elements. Reproducers quote this."""
    x, anchor = x.double().flatten().nan_to_num(0.0, 0.0, 0.0), anchor.flatten().nan_to_num(0.0, 0.0, 0.0)
    return torch.cat([torch.stack([x @ anchor / (anchor.norm() or 1), (x - anchor).norm()]), x])


@dataclass(frozen=True)
class _Bias:
    statistic: int
    limit: float
    size: float
    wide: torch.dtype | None

    def write(self, script: "Script", defect: Defect) -> None:
        seeds = [call_seed(script.arguments.seed, draw) for draw in range(1, _DRAWS + 1)]
        truth, measured = f"run({script.other}, values, {self.wide}", script.quote(statistics)
        got = f"{measured}(run(candidate, values, unusual=True, seed=seed), anchor)"
        script.ending = [
            f"anchor, seeds = {truth}).double(), {seeds}",
            f"differences = [{got} - {measured}({truth}, seed=seed), anchor) for seed in seeds]",
            f"error = abs(float(torch.stack(differences).mean(0)[{self.statistic}]))",
            *script.judging("is off on average", self.limit, self.size),
        ]


class _Repetition:
    def write(self, script: "Script", defect: Defect) -> None:
        calls = f"[{script.call(script.arguments)} for _ in range({_FURTHER_CALLS})]"
        script.result = [f"return len({{str(torch.as_tensor({defect.tensor}).tolist()) for output in {calls}}}) == 1"]
        script.ending = script.remaining(defect)


def _by_distribution(examination: "Examination", names: list[TensorId]) -> Verdicts:
    oracle = examination.oracle
    sums = {name: torch.zeros(3, oracle.truth[name].numel() + 2, dtype=torch.float64) for name in names}
    for draw in range(1, _DRAWS + 1):
        got, wanted = examination.again(names[0], draw), oracle.run(draw=draw, with_backward=names[0].is_gradient)
        for name in names:
            if not got[name].shape == wanted[name].shape == oracle.truth[name].shape:
                return dict.fromkeys(names, Verdict.vacuous(Blind.UNSTABLE))
            right = statistics(wanted[name], oracle.truth[name])
            difference = statistics(got[name], oracle.truth[name]) - right
            sums[name] += torch.stack([right, difference, difference.square()])
    return {name: _verdict(examination, name, *(total / _DRAWS)) for name, total in sums.items()}


def _verdict(examination: "Examination", name: TensorId, right: Tensor, bias: Tensor, square: Tensor) -> Verdict:
    """From the means over the draws."""
    rule, anchor = rule_for(examination), examination.oracle.truth[name].flatten().nan_to_num(0.0, 0.0, 0.0)
    rounding = rule.tolerance or rule.unit * margin_for(rule.unit, has_reference=True)
    standard_error = ((square - bias.square()).clamp_min(0) / (_DRAWS - 1)).sqrt()
    size = float(anchor.norm()) or float(right[1])
    element_sizes = anchor.abs() + right[2:].abs() + size / math.sqrt(len(anchor))
    limits = torch.cat(
        [
            _LIMIT_OF_THE_WHOLE * standard_error[:2] + rounding * size,
            _LIMIT_OF_AN_ELEMENT * standard_error[2:] + 4 * rounding * element_sizes,
        ]
    )
    excess, allowed = (bias.abs() / limits).nan_to_num(0.0), float((limits / right.abs())[:2].nan_to_num(1.0).min())
    worst = int((excess[:2] if excess[:2].max() > 1 else excess).argmax())
    if excess[worst] > 1 and _is_only_rounding(examination, name, size, float(bias[2:].norm())):
        return Verdict.vacuous(Blind.ABOUT_ZERO)
    if excess[worst] > 1:
        error = abs(float(bias[worst])) / (size or 1)
        effect = f"is {amount_off(error)} on average" if worst < 2 else "has another distribution in some elements"
        evidence = _Bias(worst, float(limits[worst]), size, examination.oracle.wide)
        return Verdict.wrong(_DISTRIBUTION, effect, evidence, data={"error": error}, excess=float(excess[worst]))
    if allowed >= GROSS:
        return Verdict.vacuous(Blind.TOO_WIDE)
    return Verdict("passed", f"its distribution is right within {allowed:.2g}", data={"allowed": allowed})


def _is_only_rounding(examination: "Examination", name: TensorId, size: float, bias: float) -> bool:
    """What is left of terms that cancel, as in the gradient of a bias before a norm, leans whichever way they round."""
    unit = rule_for(examination).unit
    noise = float(examination.spreads.noise(unit)[name].norm())
    return noise > GROSS * size and bias < margin_for(unit, has_reference=True) * noise


def _changes(examination: "Examination", side: Side, name: TensorId) -> list[bool]:
    """Whether each further call on the same object gives another result than the first."""
    call = execute(examination.space, side, examination.arguments, with_backward=False)
    outputs = (call.invoke(call.arguments, call.copies_of(call.arguments, {})) for _ in range(_FURTHER_CALLS))
    further = (torch.as_tensor(call.arguments.outputs_of(output)[name.name]) for output in outputs)
    return [differ(value, call.values[name]) for value in further]


def _repeats_itself(examination: "Examination", name: TensorId) -> bool:
    is_shared = name.kind == "output" and name in examination.call.values
    return (
        is_shared
        and all(_changes(examination, "reference", name))
        and not any(_changes(examination, "candidate", name))
    )


def judge(examination: "Examination", found: Values, verdicts: Verdicts) -> None:
    if not examination.oracle.is_random:
        return
    doubtful = [
        name
        for name, verdict in verdicts.items()
        if verdict.blind in (Blind.TOO_WIDE, Blind.UNSTABLE)
        or (verdict.outcome == "wrong" and verdict.symptom == NUMBERS and verdict.is_finite and name in found)
    ]
    if doubtful:
        verdicts |= _by_distribution(examination, doubtful)
        examination.facts.is_worth_crossing = False  # it takes dozens of calls
    case, outline = examination.case, examination.outline
    for name, verdict in verdicts.items() if outline.has_reference else ():
        is_worth_asking = verdict.outcome == "wrong" or case == outline.plain(case.dtype)
        if is_worth_asking and _repeats_itself(examination, name):
            effect = "is the same in every call, though the reference's is random"
            verdicts[name] = Verdict.wrong(_THE_SAME_EACH_TIME, effect, _Repetition())


RELATION = Relation(judge=judge)

"""Every output and gradient is as close to the truth as rounding allows."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from ....internals.switches import without_tf32
from ...core import sketching
from ...faults.failures import Defect
from ...numerics.compare import GROSS, NUMBERS, SHAPE, Rule, Verdict, compare, sensitivity
from ...numerics.limits import Measure
from ...numerics.rounding import TF32_ROUNDOFF, between_releases, roundoff
from ..execution.call import Values
from ..execution.tensors import TensorId
from ..execution.variation import uses_given_values, variations_of
from .relation import Relation, Verdicts

if TYPE_CHECKING:
    from ..examination import Examination
    from ..reproducer import Script

_SKETCHED = ("sizes", "options", "absent", "given", "labels", "masks", "segments", "shifted", "tiny", "huge", "mode")


@dataclass(frozen=True)
class Distance:
    """The evidence of wrong numbers. `wide` is the dtype of the truth, unless that is the plain call."""

    measure: Measure
    wide: torch.dtype | None

    def write(self, script: "Script", defect: Defect) -> None:
        measure = self.measure
        part = "" if measure.stop is None else f"[{measure.start}:{measure.stop}]"
        script.ending = [
            f"got, want = {script.TESTED}.double(), run({script.other}, values, {self.wide}).double()",
            f"error = float(torch.where((got == want) | want.isnan(), 0, got - want).flatten(){part}.norm())",
            *script.judging("is off", measure.limit, 0 if part else defect.scale),
        ]


@dataclass(frozen=True)
class Mismatch:
    """The evidence of a wrong shape or dtype: a condition on `got` and `want`."""

    condition: str = "got.shape != want.shape"

    def write(self, script: "Script", defect: Defect) -> None:
        script.ending = [
            f"got, want = {script.TESTED}, run({script.other}, values)",
            f"print({str(defect.tensor)!r}, 'is', got.dtype, got.shape, 'and should be', want.dtype, want.shape)",
            f"sys.exit(int({self.condition}))",
        ]


def rule_for(examination: "Examination") -> Rule:
    """A gradient is no more exact than the dtypes in which its upstream gradients arrived."""
    arguments, case, given = examination.arguments, examination.case, examination.space.subject.tolerance
    is_backward = examination.running.aspect == "backward"
    seeds = examination.call.seeds.values() if is_backward else ()
    unit = max(map(roundoff, [arguments.arithmetic, *(seed.dtype for seed in seeds)]))
    tolerance = given.get(arguments.autocast or case.dtype)
    if tolerance is None and given.get(case.dtype, 0) > unit:  # what it may lose without autocast, it may lose under it
        tolerance = max(given[case.dtype], 8 * unit)
    return Rule(
        unit,
        tolerance,
        only_finite=is_backward and any(variation.lands_on_kinks for variation in variations_of(case)),
        quotes_elements=not examination.running.is_private,
    )


def _outputs_to_judge(examination: "Examination", found: Values) -> list[TensorId]:
    oracle = examination.oracle
    names = [*oracle.forward, *(name for name in oracle.steady_buffers if name in examination.call.changed_buffers)]
    extra = [name for name in found if name not in oracle.own]
    examination.facts.gaps += [f"only the candidate returns {name}, which was not judged" for name in extra]
    return names


def _gradients_to_judge(examination: "Examination", arrived: Values) -> list[TensorId]:
    """Where the user says that an input has a gradient, one that does not arrive is judged as zeros."""
    outline, wanted = examination.outline, examination.call.zero_gradients()
    names = [name for name in examination.oracle.backward if name in wanted or outline.has_reference]
    if outline.has_reference and not outline.guesses_gradients:
        return names
    if not examination.case.variations:
        examination.facts.gaps += [f"the candidate gives no {name}" for name in wanted if name not in arrived]
    return [name for name in names if name in arrived or name.kind == "parameter" or not outline.has_reference]


def _verdict(examination: "Examination", name: TensorId, found: Values, rule: Rule) -> Verdict:
    if name not in found and not name.is_gradient:
        return Verdict.wrong(SHAPE, "is missing", None)
    expected = examination.spreads.expected(name)
    value = found.get(name, torch.zeros_like(expected.own))
    if name.is_gradient and expected.basis == "wider" and examination.outline.is_plain_torch and value.isfinite().all():
        # Autograd derived it. Sound gradients cancel before a norm, jump at a ReLU, and underflow without a scaler.
        examination.facts.gaps.append("the precision of its gradients was not judged")
        return Verdict("passed", "finite")
    verdict = compare(value, expected, rule)
    if verdict.outcome == "wrong" and name not in found:
        detail = "is missing: no gradient flows back to it; if the kernel has none, set `backward: false`"
        verdict = replace(verdict, effect="is missing", detail=detail)
    if verdict.outcome == "wrong":
        evidence = Distance(verdict.evidence, examination.oracle.wide) if verdict.symptom == NUMBERS else Mismatch()
        return replace(verdict, evidence=evidence)
    if verdict.data.get("allowed") and examination.case == examination.outline.plain(examination.case.dtype):
        verdict.data["sensitivity"] = min(GROSS, max(verdict.data["allowed"], sensitivity(value, expected, rule)))
    return verdict


def judge(examination: "Examination", found: Values, verdicts: Verdicts) -> None:
    is_backward = examination.running.aspect == "backward"
    names = (_gradients_to_judge if is_backward else _outputs_to_judge)(examination, found)
    rule = rule_for(examination)
    verdicts |= {name: _verdict(examination, name, found, rule) for name in names}
    wrong = [name for name in names if verdicts[name].outcome == "wrong" and name in found]
    if wrong and rule.unit < TF32_ROUNDOFF and rule.tolerance is None and _uses_tf32(examination, wrong[0], found):
        verdicts |= {name: _verdict(examination, name, found, replace(rule, unit=TF32_ROUNDOFF)) for name in wrong}
        if any(verdicts[name].outcome != "wrong" for name in wrong):  # or else TF32 explains nothing
            examination.facts.notes.append("it multiplies fp32 in TF32, and is held to that precision where it does")
    if examination.examiner.takes_sketches:
        _sketch(examination, found, verdicts)


def _uses_tf32(examination: "Examination", name: TensorId, found: Values) -> bool:
    """Seen in a Triton kernel's code; or else, most of the error goes when torch's own switches are off."""
    if examination.launches.uses_tf32:
        return True
    truth = examination.oracle.truth[name]
    if examination.space.device != "cuda" or found[name].shape != truth.shape:
        return False
    again = examination.again(name)[name]
    with without_tf32("cuda"):
        strict = examination.again(name)[name]
    return is_error_of_tf32(truth, found[name], again, strict)


def is_error_of_tf32(truth: Tensor, found: Tensor, again: Tensor, strict: Tensor) -> bool:
    """`again` is from the same call once more, and `strict` from one with TF32 switched off."""

    def distance(one: Tensor) -> float:
        """A NaN of its own is no agreement."""
        return float((one.double() - truth).where(truth.isfinite(), 0).norm())

    recurs = distance(again) >= distance(found) / 2  # or it went away by itself, and not because of the switch
    return recurs and distance(strict) < distance(found) / 4 < math.inf


def _sketch(examination: "Examination", found: Values, verdicts: Verdicts) -> None:
    case, space, arguments = examination.case, examination.space, examination.arguments
    if case.family not in _SKETCHED or not examination.is_plain or examination.oracle.is_random:
        return
    if space.privacy.has_recorded_tensors(case):  # a small one could be worked out from its sketch
        if not uses_given_values(case):
            examination.facts.gaps.append("it ran on recorded tensors and left no sketch, so `compare` sees no drift")
        return
    options = [(name, option.default) for name, option in space.outline.options.items() if option.trust == "listed"]
    inputs = sketching.digest_of(
        [*arguments.tensors.values(), *arguments.weights.values()], space.seed, sorted(options)
    )
    title, is_headline = f"{case.dtype} {examination.running.case}", case == space.outline.plain(case.dtype)
    examination.facts.sketches += [
        sketching.sketch(title, str(name), found[name], inputs, _rounding(examination, each), headline=is_headline)
        for name, each in verdicts.items()
        if each.outcome != "vacuous" and "allowed" in each.data and name in found
    ]


def _rounding(examination: "Examination", verdict: Verdict) -> float:
    """How far two sound releases may differ. The limits without a reference are far looser than that."""
    if examination.outline.has_reference:
        return float(verdict.data["allowed"])
    unit = max(TF32_ROUNDOFF if examination.launches.uses_tf32 else 0, roundoff(examination.arguments.dtype))
    own_error = verdict.data["error"] if verdict.outcome == "passed" else 0.0
    return float(max(between_releases(unit), 2 * own_error))


RELATION = Relation(judge=judge)

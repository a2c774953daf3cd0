"""Whether a tensor is as close to the truth as rounding allows: as a whole, in each row and in each element."""

import math
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, Literal, Protocol

import torch
from torch import Tensor

from ..faults.failures import Symptom, amount
from . import GROSS
from .limits import Excess, Limits, Measure, rows
from .rounding import roundoff, smallest

# Multiples of the modelled error. A correct fp32 kernel may sum thousands of terms in sequence or use a fast exp,
# where a 16-bit one is expected to do such work in fp32.
MARGIN_32_BIT, MARGIN_16_BIT = 96, 6
# Without a reference, the roundings inside a 16-bit kernel cannot be modelled, only those of its inputs and outputs.
MARGIN_16_BIT_ALONE = 24
# Nor can those of fp32 against float64. Ordinary formulas lose some digits, and one that keeps three has done no harm.
_THREE_DIGITS = 1e-3
FEW_JOLTS, _MANY_JOLTS = 6, 24
# Where a function is smooth, jolts move an element by a little over its limit, and by several times its own noise.
_JUMP, _JUMP_IN_OWN_NOISE = 1.5, 30
_MOSTLY = 0.25
# An element is at a threshold if its limit is this many times that of nine in ten.
_OUTLIER, _MOST_ARE_STEADY = 4, 0.9
# Jolts cross a threshold by chance. Beside so many elements that they do take across, one that they miss is no fault.
_CROSSINGS_FOR_A_MISS = 50
# A result is about 0 if fp32's roundings move it by this share of itself, or if it is within so many steps of 0.
_ONLY_ROUNDING, _STEPS_FROM_ZERO = 0.1, 16

NUMBERS = Symptom("numbers", is_inherited=True)
SHAPE = Symptom("shape", is_inherited=True)


class Blind(StrEnum):
    """Why a tensor shows nothing."""

    ABOUT_ZERO = "is about 0, or lost in rounding"
    TOO_WIDE = "has a limit too wide to show a gross error"
    UNDEFINED = "is not finite in the reference"
    UNORDERED = "holds the same values in an order that changes from call to call"
    UNSTABLE = "changes with any rounding"
    UNSETTLED = "could not be settled by finite differences"
    EMPTY = "is empty"


class Spread(Protocol):
    """How one tensor of the truth moves. Each of these costs further calls."""

    def noise(self, unit: float) -> Tensor:
        """The typical error of each element, under roundings of this size."""

    def envelope(self, unit: float, jolts: int, inside: bool) -> tuple[Tensor, Tensor]:
        """The least and the most that each element became, under at least this many moves of several roundings.

        They move the inputs, and with `inside` all the arithmetic too.
        """

    def cancelled_terms(self) -> float:
        """If a size of 1 has made it vanish, as the gradient of a softmax does: its usual size. Otherwise 0."""


@dataclass(frozen=True)
class Expected:
    """`own` is the result in the case's dtype. The `basis` of the truth is a reference, or else the candidate."""

    truth: Tensor
    own: Tensor
    basis: Literal["reference", "wider", "itself"]
    dtype: torch.dtype
    spread: Spread
    is_cheap: bool = True


@dataclass(frozen=True)
class Rule:
    """`unit` is the size of one rounding inside a sound kernel. A `tolerance` replaces the modelled error."""

    unit: float
    tolerance: float | None = None
    only_finite: bool = False
    quotes_elements: bool = True


@dataclass(frozen=True)
class Verdict:
    """On one tensor. `effect` and `detail` each follow its name. `excused` elements lay at a tie or a threshold."""

    outcome: Literal["passed", "wrong", "vacuous"]
    detail: str
    effect: str = ""
    data: dict[str, Any] = field(default_factory=dict)
    blind: Blind | None = None
    excused: int = 0
    #: These are for a Defect.
    symptom: Symptom = NUMBERS
    excess: float = math.inf
    is_finite: bool = True
    evidence: Any = None
    scale: float = 1.0

    @staticmethod
    def vacuous(blind: Blind, data: dict[str, Any] | None = None) -> "Verdict":
        return Verdict("vacuous", blind.value, data=data or {}, blind=blind)

    @staticmethod
    def wrong(symptom: Symptom, effect: str, evidence: Any, **fields: Any) -> "Verdict":
        return Verdict("wrong", effect, effect, symptom=symptom, evidence=evidence, **fields)


def margin_for(unit: float, *, has_reference: bool) -> int:
    if unit <= roundoff(torch.float32):
        return MARGIN_32_BIT
    return MARGIN_16_BIT if has_reference else MARGIN_16_BIT_ALONE


def compare(found: Tensor, expected: Expected, rule: Rule) -> Verdict:
    """The evidence of wrong numbers is a Measure."""
    if found.shape != expected.truth.shape:
        return Verdict.wrong(SHAPE, f"has shape {list(found.shape)}, not {list(expected.truth.shape)}", None)
    if not found.numel():
        return Verdict.vacuous(Blind.EMPTY)
    comparison = _Comparison(found, expected, rule)
    return comparison.of_floats() if expected.own.is_floating_point() else comparison.of_integers()


def sensitivity(found: Tensor, expected: Expected, rule: Rule) -> float:
    """The least relative error of the whole tensor that is sure to fail."""
    comparison = _Comparison(found, expected, rule)
    return comparison.limits(modelled=rule.tolerance is None).whole / (comparison.scale or 1)


def _finite(tensor: Tensor) -> Tensor:
    return tensor.nan_to_num(0.0, 0.0, 0.0)


class _Comparison:
    """All tensors here are float64, in rows."""

    def __init__(self, found: Tensor, expected: Expected, rule: Rule) -> None:
        self.expected, self.spread, self.rule = expected, expected.spread, rule
        self.has_reference = expected.basis == "reference"
        self.shape, own = found.shape, expected.own
        self.dtypes = (found.dtype, own.dtype)
        self.stored = max((each for each in (*self.dtypes, torch.float32) if each.is_floating_point), key=roundoff)
        self.found, self.truth = rows(found.double()), rows(expected.truth)
        self.own = rows(own.double()) if own.shape == found.shape else self.truth
        self.error = (self.found - self.truth).abs_()
        self.is_all_finite = math.isfinite(self.error.sum())
        if self.is_all_finite:
            self.undefined, self.magnitude = torch.zeros(self.error.shape, dtype=torch.bool), self.truth.abs()
        else:
            self.undefined, self.magnitude = self._where_undefined(), _finite(self.truth).abs()
            self.error.masked_fill_(self.undefined | (self.found == self.truth), 0)
        self.scale = float(self.magnitude.norm())

    def _where_undefined(self) -> Tensor:
        """Where the reference itself has no finite answer at this dtype, the case shows nothing either way."""
        undefined = self.truth.isnan()
        if self.has_reference:
            undefined |= ~self.own.isfinite() & ~self.found.isfinite() & self.truth.isfinite()
        if self.dtypes[0].is_floating_point:
            is_out_of_range = self.truth.isfinite() & (self.truth.abs() > torch.finfo(self.dtypes[0]).max)
            undefined |= is_out_of_range & (self.found == self.truth.sign() * torch.inf)
        return undefined

    def _envelope(self, jolts: int, *, is_local: bool = False) -> tuple[Tensor, Tensor]:
        """The candidate's own roundings set no limit. They only excuse tipping a few elements over a threshold."""
        inside = self.has_reference or (is_local and self.expected.basis == "wider")
        low, high = self.spread.envelope(self.rule.unit, jolts, inside)
        return rows(low), rows(high)

    def of_integers(self) -> Verdict:
        """Under a tolerance, a quantised code may be one step off. An index may not."""
        is_code = self.dtypes[1] not in (torch.int64, torch.bool)
        wrong = ~(self.error <= int(is_code and self.rule.tolerance is not None))
        if not wrong.any():
            return Verdict("passed", "equal", data={"error": 0.0, "allowed": 0.0})
        for jolts in (FEW_JOLTS, _MANY_JOLTS):
            low, high = self._envelope(jolts)
            unsteady = low != high
            if is_code:
                unsteady &= (low <= self.found) & (self.found <= high)
            is_hopeless = wrong.sum() > FEW_JOLTS and not (wrong & unsteady).any()
            if is_hopeless or not (wrong & ~unsteady).any():
                break
        steady_wrong = wrong & ~unsteady
        if steady_wrong.any() and unsteady.any() and self._is_only_reordered():
            return Verdict.vacuous(Blind.UNORDERED)
        if steady_wrong.any():
            worst, count = int(steady_wrong.flatten().long().argmax()), int(steady_wrong.sum())
            effect = f"is wrong in {count} of {wrong.numel()} elements"
            excess = Excess(Measure(0.5, worst, worst + 1), worst)
            return self._wrong(effect, effect, excess, {"error": count / wrong.numel()})
        if unsteady.all():
            return Verdict.vacuous(Blind.UNSTABLE)
        return Verdict("passed", "equal but for ties and thresholds", excused=int(wrong.sum()))

    def _is_only_reordered(self) -> bool:
        """Atomic counters hand out places in any order. Only a reference can say that the order matters."""
        found, truth = self.found.flatten().sort().values, self.truth.flatten().sort().values
        return not self.has_reference and torch.equal(found, truth)

    def of_floats(self) -> Verdict:
        if self.rule.only_finite:
            self.error = self.error.where(self.truth.isfinite() & self.own.isfinite(), 0)
        if not (self.is_all_finite or self.error.isfinite().all()):
            return self._not_finite()
        if self.rule.only_finite:
            return Verdict.vacuous(Blind.UNDEFINED) if self.undefined.all() else Verdict("passed", "finite")
        limits, widest = self.limits(modelled=False), GROSS if self.rule.tolerance is None else 1
        excess, excused = limits.excess(self.error), 0
        if excess:
            if self.expected.basis == "wider" and self.scale and self._is_only_rounding(self.rule.unit, share=0.5):
                return Verdict.vacuous(Blind.ABOUT_ZERO)  # in 16 bits, thousands of times as much is left
            modelled = self.limits(modelled=True)
            if self.rule.tolerance is None or not modelled.excess(self.magnitude):
                limits = modelled
            excess, excused = self._excess_beside_jumps(limits)
        data = {"error": float(self.error.norm()) / (self.scale or 1), "allowed": limits.whole / (self.scale or 1)}
        if excess:
            size, over = amount(data["error"]), f"{excess.times:.3g} times the limit"
            effect, summary = f"is {size} off", f"is off by {size} (relative error of the whole), which is {over}"
            if excess.measure.stop is not None:
                effect = "is wrong in some elements"
                summary = f"is off{excess.place} by {over} (relative error of the whole: {size})"
            return self._wrong(effect if self.scale else "is not 0", summary, excess, data)
        if not self.is_all_finite and self.undefined.sum() > _MOSTLY * self.undefined.numel():
            return Verdict.vacuous(Blind.UNDEFINED)
        if excused > 2 * _MOSTLY * self.error.numel():
            return Verdict.vacuous(Blind.UNSTABLE, data)
        if limits.whole >= widest * self.scale and not (self.truth.isinf().any() or self._is_near_anyway(limits)):
            return Verdict.vacuous(Blind.ABOUT_ZERO if self._is_about_zero() else Blind.TOO_WIDE, data)
        detail = f"relative error {data['error']:.3g} ({data['allowed']:.2g} allowed)"
        return Verdict("passed", detail, data=data, excused=excused)

    def _is_near_anyway(self, limits: Limits) -> bool:
        """A few elements at a threshold widen a limit. The rest may still be measured to have no gross error."""
        allowed = limits.allowed.flatten()
        is_steady = limits.allowed <= _OUTLIER * allowed.kthvalue(math.ceil(len(allowed) * _MOST_ARE_STEADY)).values
        scale, limit, error = (float(each[is_steady].norm()) for each in (self.magnitude, limits.allowed, self.error))
        return limit < scale and error < scale * GROSS / 2

    def _is_only_rounding(self, unit: float, share: float) -> bool:
        """A result that a slight move changes so much is what is left of terms that cancel."""
        return float(self.spread.noise(unit).norm()) > share * self.scale

    def _is_about_zero(self) -> bool:
        step = max(smallest(self.stored), smallest(self.expected.dtype))
        if self.scale <= _STEPS_FROM_ZERO * step * math.sqrt(self.error.numel()) or self.spread.cancelled_terms():
            return True
        return self._is_only_rounding(roundoff(torch.float32), _ONLY_ROUNDING)

    def _not_finite(self) -> Verdict:
        bad = ~self.error.isfinite()
        worst = int(bad.flatten().long().argmax())
        if self.found.flatten()[worst].isfinite():
            effect = "is finite where it should be infinite"
        else:
            effect = "is NaN" if self.found.flatten()[worst].isnan() else "is infinite"
        excess = Excess(Measure(float(self.limits(modelled=True).elements.max()), worst, worst + 1), worst)
        verdict = self._wrong(effect, f"has {int(bad.sum())} non-finite elements", excess, {})
        return replace(verdict, is_finite=bool(self.found.flatten()[worst].isfinite()))

    def limits(self, *, modelled: bool) -> Limits:
        """The first limits come from the reference's own error alone. Modelling can only add to them."""
        rule, stored = self.rule, self.stored
        if rule.tolerance is not None and not modelled:
            return Limits(rule.tolerance * self.magnitude + smallest(stored))
        noise = self.magnitude * roundoff(stored) / 2
        if self.has_reference:
            noise = noise.maximum(_finite(self.own - self.truth).abs())
        if modelled:
            noise = noise.maximum(rows(self.spread.noise(rule.unit)))
        margin = margin_for(max(rule.unit, roundoff(stored)), has_reference=self.has_reference)
        allowed = noise * margin + smallest(stored)
        if modelled:  # what is left of terms that cancel says nothing of their rounding
            allowed = allowed.clamp_min(math.sqrt(2 * rule.unit) * self.spread.cancelled_terms())
        if modelled and self.expected.basis == "wider":
            allowed = allowed.clamp_min(smallest(self.expected.dtype))  # a wider result may have underflowed on its way
        if self.expected.basis == "wider" and self.expected.dtype == torch.float32:
            allowed = allowed.maximum(self.magnitude * _THREE_DIGITS)
        return Limits(allowed, margin)

    def _excess_beside_jumps(self, limits: Limits) -> tuple[Excess | None, int]:
        """At a tie or a threshold, one rounding moves an element far. There, anything that jolts reach is right."""
        excess, excused = limits.excess(self.error), 0
        for jolts in (FEW_JOLTS, _MANY_JOLTS):
            suspects = self.error > limits.elements
            # One jump can move all of a small tensor. In a large case the modelled noise has such jumps in it already.
            few = 4 * _MANY_JOLTS if self.expected.is_cheap else 1
            is_everywhere = suspects.sum() > max(_MOSTLY * suspects.numel(), few)
            if not excess or not suspects.any() or is_everywhere:
                break
            is_rare = suspects.double().mean() < 1 - _MOST_ARE_STEADY and self.error.norm() < GROSS * self.scale
            is_local = bool(
                is_rare or (suspects.sum() <= 2 and (self.error > _MOSTLY * self.magnitude)[suspects].all())
            )
            reached = self._reached_by_jumps(*self._envelope(jolts, is_local=is_local), limits) & suspects
            if jolts == _MANY_JOLTS and (suspects & ~reached).sum() * _CROSSINGS_FOR_A_MISS <= reached.sum():
                reached |= suspects & (self.error <= self.error[reached].max())
            excused = int(reached.sum())
            if excused:
                excess = self._excess_in_one_element(limits, self.error.masked_fill(reached, 0))
            elif suspects.sum() > FEW_JOLTS:
                break
        return excess, excused

    def _reached_by_jumps(self, low: Tensor, high: Tensor, limits: Limits) -> Tensor:
        move = (high - self.truth).maximum(self.truth - low)
        jumps = move > (_JUMP * limits.elements).minimum(_JUMP_IN_OWN_NOISE * limits.noise)
        slack = (high - low) / 2 + limits.elements
        return jumps & (low - slack <= self.found) & (self.found <= high + slack)

    def _excess_in_one_element(self, limits: Limits, error: Tensor) -> Excess | None:
        """A reproducer knows nothing of jumps, so it must look where there is none."""
        excess = limits.excess(error)
        if excess and (measure := limits.of_element(excess.worst)).limit < error.flatten()[excess.worst]:
            return replace(excess, measure=measure)
        return excess

    def _wrong(self, effect: str, detail: str, excess: Excess, data: dict[str, Any]) -> Verdict:
        index: list[int] = []
        rest = excess.worst
        for size in reversed(self.shape):
            rest, position = divmod(rest, size)
            index.insert(0, position)
        worst: dict[str, Any] = {"index": index}
        if self.rule.quotes_elements:
            got, wanted = (float(values.flatten()[excess.worst]) for values in (self.found, self.truth))
            worst |= {"got": got, "expected": wanted}
            detail += f"; {f'at {index} ' if index else ''}it is {got:.6g}, not {wanted:.6g}"
        else:
            detail += f"; the worst is at {index}" if index else ""
            data = {key: float(f"{figure:.3g}") for key, figure in data.items()}  # an error may be one element
        verdict = Verdict("wrong", detail, effect, {**data, "worst": worst}, excess=excess.times)
        return replace(verdict, evidence=excess.measure, scale=self.scale or 1)

"""Whether a tensor is as close to the truth as rounding allows: as a whole, in each row and in each element."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import torch
from torch import Tensor

from .evidence import Flaw, Measure
from .expectation import Envelope, Expectation, rows
from .rounding import roundoff, smallest

# Multiples of the modelled error. A correct fp32 kernel may sum thousands of terms in sequence or use a fast exp,
# where a 16-bit one is expected to do such work in fp32.
MARGIN_32_BIT, MARGIN_16_BIT = 96, 6
# Without a reference, the roundings inside a 16-bit kernel cannot be modelled, only those of its inputs and outputs.
MARGIN_16_BIT_ALONE = 24
# Limits for rows and elements are set for this many of them, and grow as the worst of more does.
_USUAL_COUNT = 1000
_CANCELLED = 0.05
_FEW_JOLTS, _MANY_JOLTS = 6, 24
# Where a function is smooth, jolts move an element by a little over its limit, and by several times its own noise.
_JUMP, _JUMP_IN_OWN_NOISE = 1.5, 30
_SLIGHT = 3
_MOSTLY = 0.25

ABOUT_ZERO, UNDEFINED = "is about 0, or lost in rounding", "is not finite in the reference"
UNORDERED = "holds the same values in an order that changes from call to call"
RANDOM, UNSTABLE, EMPTY = "is random", "changes with any rounding", "is empty"


@dataclass(frozen=True)
class Rule:
    """`unit` is the size of one rounding inside a sound kernel. A `tolerance` replaces the modelled error."""

    unit: float
    tolerance: float | None = None
    has_size_one: bool = False
    has_ties: bool = False
    only_finite: bool = False
    quotes_elements: bool = True


@dataclass(frozen=True)
class Verdict:
    """For `vacuous`, `effect` is the reason. `excused` elements lay at a tie or a threshold."""

    outcome: Literal["passed", "wrong", "vacuous"]
    detail: str
    effect: str = ""
    flaw: Flaw = "numbers"
    data: dict[str, Any] = field(default_factory=dict)
    measure: Measure = field(default_factory=Measure)
    excused: int = 0
    is_slight: bool = False


@dataclass(frozen=True)
class Excess:
    """The limit that an error breaks, and the worst element within it."""

    words: str
    measure: Measure
    worst: int
    times: float = math.inf


def _worst_of(count: int) -> float:
    """The largest of n normal errors grows as the root of log n."""
    return math.sqrt(max(1.0, math.log(count) / math.log(_USUAL_COUNT)))


class Limits:
    """From the error that is allowed in each element."""

    def __init__(self, allowed: Tensor, margin: float = 1) -> None:
        self.width = allowed.shape[1]
        self.noise = allowed / margin
        self.whole = float(allowed.norm())
        # One row's own sample of the noise can be lucky, so none is held to less than the average.
        self.rows = allowed.norm(dim=1).clamp_min(self.whole / math.sqrt(len(allowed))) * _worst_of(len(allowed))
        average = self.whole / math.sqrt(allowed.numel())
        self.elements = allowed.amax(dim=1, keepdim=True).clamp_min(average) * _worst_of(allowed.numel())

    def excess(self, error: Tensor) -> Excess | None:
        over = error / self.elements
        if (whole := float(error.norm())) > self.whole:
            words = f"is off by {whole / self.whole:.3g} times the limit"
            return Excess(words, Measure(limit=self.whole), int(over.argmax()), whole / self.whole)
        row_shares = error.norm(dim=1) / self.rows
        if row_shares.max() > 1:
            row = int(row_shares.argmax())
            measure = Measure(row * self.width, (row + 1) * self.width, float(self.rows[row]))
            words = f"is off in row {row} by {row_shares.max():.3g} times the limit"
            return Excess(words, measure, measure.start + int(over[row].argmax()), float(row_shares.max()))
        if over.max() > 1:
            worst = int(over.argmax())
            measure = Measure(worst, worst + 1, float(self.elements[worst // self.width]))
            return Excess(
                f"is off in an element by {over.max():.3g} times the limit", measure, worst, float(over.max())
            )
        return None


def judge(name: str, found: Tensor, expectation: Expectation, rule: Rule) -> Verdict:
    truth = expectation.truth[name]
    if found.shape != truth.shape:
        effect = f"has shape {list(found.shape)}, not {list(truth.shape)}"
        return Verdict("wrong", f"{name} {effect}", effect, "shape")
    if not truth.numel():
        return _vacuous(name, EMPTY)
    comparison = _Comparison(name, found, expectation, rule)
    return comparison.of_floats() if expectation.own[name].is_floating_point() else comparison.of_integers()


def _vacuous(name: str, reason: str, data: dict[str, Any] | None = None) -> Verdict:
    return Verdict("vacuous", f"{name} {reason}", reason, data=data or {})


def _finite(tensor: Tensor) -> Tensor:
    return tensor.nan_to_num(0.0, 0.0, 0.0)


def amount_off(error: float) -> str:
    if error >= 9.5:
        return f"is {float(f'{error:.2g}'):,.0f} times off" if error < 1e6 else f"is {error:.0e} times off"
    return f"is {float(f'{100 * error:.2g}'):g} % off"


class _Comparison:
    """All tensors here are float64, in rows."""

    def __init__(self, name: str, found: Tensor, expectation: Expectation, rule: Rule) -> None:
        self.name, self.expectation, self.rule = name, expectation, rule
        self.shape, own = found.shape, expectation.own[name]
        self.dtypes = (found.dtype, own.dtype)
        self.found, self.truth = rows(found.double()), rows(expectation.truth[name])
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
        if self.expectation.has_reference:
            undefined |= ~self.own.isfinite() & ~self.found.isfinite() & self.truth.isfinite()
        if self.dtypes[0].is_floating_point:
            is_out_of_range = self.truth.isfinite() & (self.truth.abs() > torch.finfo(self.dtypes[0]).max)
            undefined |= is_out_of_range & (self.found == self.truth.sign() * torch.inf)
        return undefined

    def of_integers(self) -> Verdict:
        """Under a tolerance, a quantised code may be one step off. An index may not."""
        is_code = self.dtypes[1] not in (torch.int64, torch.bool)
        wrong = ~(self.error <= int(is_code and self.rule.tolerance is not None))
        if not wrong.any():
            return Verdict("passed", "equal", data={"error": 0.0, "allowed": 0.0})
        for jolts in (_FEW_JOLTS, _MANY_JOLTS):
            envelope = self.expectation.envelope(self.name, self.rule.unit, jolts)
            unsteady = envelope.low != envelope.high
            if is_code:
                unsteady &= (envelope.low <= self.found) & (self.found <= envelope.high)
            is_explained = not (wrong & ~unsteady).any()
            is_hopeless = wrong.sum() > _FEW_JOLTS and not (wrong & unsteady).any()
            if is_explained or is_hopeless:
                break
        steady_wrong = (wrong & ~unsteady) | self._repeats_an_index()
        if steady_wrong.any() and unsteady.any() and self._is_only_reordered():
            return _vacuous(self.name, UNORDERED)
        if steady_wrong.any():
            worst = int(steady_wrong.flatten().long().argmax())
            effect = f"is wrong in {int(steady_wrong.sum())} of {wrong.numel()} elements"
            share = {"error": int(steady_wrong.sum()) / wrong.numel()}
            return self._wrong(effect, effect, Excess("", Measure(worst, worst + 1, 0.5), worst), share)
        if self.expectation.is_random or unsteady.all():
            return _vacuous(self.name, RANDOM if self.expectation.is_random else UNSTABLE)
        return Verdict("passed", "equal but for ties and thresholds", excused=int(wrong.sum()))

    def _is_only_reordered(self) -> bool:
        """Atomic counters hand out places in any order. Only a reference can say that the order matters."""
        found, truth = self.found.flatten().sort().values, self.truth.flatten().sort().values
        return not self.expectation.has_reference and torch.equal(found, truth)

    def _repeats_an_index(self) -> Tensor:
        """However a tie is broken, a top-k does not pick one index twice."""

        def has_repeats(indices: Tensor) -> Tensor:
            return (indices.sort(dim=1).values.diff(dim=1) == 0).any(dim=1, keepdim=True)

        applies = self.rule.has_ties and self.dtypes[1] == torch.int64 and not has_repeats(self.truth).any()
        is_pick_for_each_row = len(self.shape) > 1
        return has_repeats(self.found) & (self.error > 0) & (applies and is_pick_for_each_row)

    def of_floats(self) -> Verdict:
        if self.rule.only_finite:
            self.error = self.error.where(self.truth.isfinite() & self.own.isfinite(), 0)
        if not (self.is_all_finite or self.error.isfinite().all()):
            return self._not_finite()
        if self.rule.only_finite:
            return Verdict("passed", "finite") if not self.undefined.all() else _vacuous(self.name, UNDEFINED)
        limits = self._limits(modelled=False)
        excess, excused = limits.excess(self.error), 0
        if excess:
            if self._truth_is_only_rounding():
                return _vacuous(self.name, ABOUT_ZERO)
            modelled = self._limits(modelled=True)
            if self.rule.tolerance is None or not modelled.excess(self.magnitude):
                limits = modelled
            if self.rule.has_ties and (broken_tie := self._breaks_a_tie_wrongly()):
                return self._wrong("is shared wrongly among tied elements", "", broken_tie, self._data(limits))
            excess, excused = self._excess_beside_jumps(limits)
        data = self._data(limits)
        if excess:
            is_whole = excess.measure.stop is None and self.scale > 0
            effect = amount_off(data["error"]) if is_whole else "is wrong in some elements"
            summary = f"{excess.words} (relative error of the whole: {data['error']:.3g})"
            return self._wrong(effect if self.scale else "is not 0", summary, excess, data)
        if not self.is_all_finite and self.undefined.sum() > _MOSTLY * self.undefined.numel():
            return _vacuous(self.name, UNDEFINED)
        if excused > 2 * _MOSTLY * self.error.numel():
            return _vacuous(self.name, UNSTABLE, data)
        if self.scale <= limits.whole and not limits.excess(self.magnitude) and not self.truth.isinf().any():
            return _vacuous(self.name, RANDOM if self.expectation.is_random else ABOUT_ZERO, data)
        detail = f"relative error {data['error']:.3g} ({data['allowed']:.2g} allowed)"
        return Verdict("passed", detail, data=data, excused=excused)

    def _truth_is_only_rounding(self) -> bool:
        """An fp32 result that the slightest move changes wholly is what is left of terms that cancel. In 16 bits,
        thousands of times as much is left."""
        if not (self.expectation.is_against_fp32 and self.scale) or self.expectation.is_random:
            return False
        return float(self.expectation.noise(self.name, self.rule.unit).norm()) > self.scale / 2

    def _data(self, limits: Limits) -> dict[str, Any]:
        return {"error": float(self.error.norm()) / (self.scale or 1), "allowed": limits.whole / (self.scale or 1)}

    def _not_finite(self) -> Verdict:
        bad = ~self.error.isfinite()
        worst = int(bad.flatten().long().argmax())
        if self.found.flatten()[worst].isfinite():
            effect = "is finite where it should be infinite"
        else:
            effect = "is NaN" if self.found.flatten()[worst].isnan() else "is infinite"
        limit = float(self._limits(modelled=True).elements.max())
        excess = Excess("", Measure(worst, worst + 1, limit), worst)
        return self._wrong(effect, f"has {int(bad.sum())} non-finite elements", excess, {})

    def _limits(self, *, modelled: bool) -> Limits:
        """The first limits come from the reference's own error alone. Modelling can only add to them."""
        rule, expectation = self.rule, self.expectation
        floats = [dtype for dtype in (*self.dtypes, torch.float32) if dtype.is_floating_point]
        stored = max(floats, key=roundoff)
        if rule.tolerance is not None and not modelled:
            return Limits(rule.tolerance * self.magnitude + smallest(stored))

        noise = self.magnitude * roundoff(stored) / 2
        if expectation.has_reference:
            noise = noise.maximum(_finite(self.own - self.truth).abs())
        if modelled:
            noise = noise.maximum(rows(expectation.noise(self.name, rule.unit)))
        if max(rule.unit, roundoff(stored)) <= roundoff(torch.float32):
            margin = MARGIN_32_BIT
        else:
            margin = MARGIN_16_BIT if expectation.has_reference else MARGIN_16_BIT_ALONE
        allowed = noise * margin + smallest(stored)
        may_have_cancelled = rule.has_size_one or not (expectation.has_reference or self.scale)
        if modelled and may_have_cancelled and self.magnitude.max() < _CANCELLED:
            # Terms of order 1 cancel, as in a softmax over one class, and what is left says nothing of their rounding.
            allowed = allowed.clamp_min(min(_CANCELLED, math.sqrt(2 * rule.unit)))
        if modelled and expectation.is_against_fp32:
            allowed = allowed.clamp_min(smallest(expectation.dtype))  # a wider result may have underflowed on its way
            if not self.shape:
                # A small loss may be a difference of terms of order 1, such as 1 - cos, rounded inside the kernel.
                allowed = allowed.clamp_min(rule.unit / 2)
        return Limits(allowed, margin)

    def _excess_beside_jumps(self, limits: Limits) -> tuple[Excess | None, int]:
        """At a tie or a threshold, one rounding moves an element far. There, anything that jolts reach is right."""
        excess, excused = limits.excess(self.error), 0
        for jolts in (_FEW_JOLTS, _MANY_JOLTS):
            suspects = self.error > limits.elements
            # One jump can move all of a small tensor. In a large case the modelled noise has such jumps in it already.
            few = 4 * _MANY_JOLTS if self.expectation.is_cheap else 1
            is_everywhere = suspects.sum() > max(_MOSTLY * suspects.numel(), few)
            if not excess or not suspects.any() or is_everywhere:
                break
            reached = self._reached_by_jumps(self.expectation.envelope(self.name, self.rule.unit, jolts), limits)
            reached &= suspects
            excused = int(reached.sum())
            if excused:
                excess = self._excess_in_one_element(limits, self.error.masked_fill(reached, 0))
            elif suspects.sum() > _FEW_JOLTS:
                break
        return excess, excused

    def _reached_by_jumps(self, envelope: Envelope, limits: Limits) -> Tensor:
        span = envelope.high - envelope.low
        jumps = (envelope.high - self.truth).maximum(self.truth - envelope.low) > (_JUMP * limits.elements).minimum(
            _JUMP_IN_OWN_NOISE * limits.noise
        )
        slack = span / 2 + limits.elements
        return jumps & (envelope.low - slack <= self.found) & (self.found <= envelope.high + slack)

    def _excess_in_one_element(self, limits: Limits, error: Tensor) -> Excess | None:
        """A reproducer knows nothing of jumps, so it must look where there is none."""
        excess = limits.excess(error)
        if excess and (limit := float(limits.elements[excess.worst // limits.width])) < error.flatten()[excess.worst]:
            return replace(excess, measure=Measure(excess.worst, excess.worst + 1, limit))
        return excess

    def _breaks_a_tie_wrongly(self) -> Excess | None:
        """Tied elements may share a gradient in any way, but their sum is fixed."""
        envelope = self.expectation.envelope(self.name, self.rule.unit, _FEW_JOLTS)
        largest = self.magnitude.amax(dim=1)
        jump = (envelope.high - envelope.low).amax(dim=1)
        wobble = envelope.high_sum - envelope.low_sum
        is_shared = (jump > largest / 2) & (wobble < jump / 20) & (largest > self.magnitude.max() / 20)
        is_off = is_shared & ((self.found.sum(dim=1) - self.truth.sum(dim=1)).abs() > jump / 3)
        # Where the truth is only noise, every element of a row moves, and not just the tied ones.
        is_off &= ((envelope.high - envelope.low) > jump[:, None] / 4).sum(dim=1) <= 4
        if not is_off.any() or self.truth.shape[1] < 8:
            return None
        row, width = int(is_off.long().argmax()), self.truth.shape[1]
        measure = Measure(row * width, (row + 1) * width, float(jump[row]) / 3, of_sum=True)
        return Excess("", measure, row * width + int(self.error[row].argmax()))

    def _wrong(self, effect: str, summary: str, excess: Excess, data: dict[str, Any]) -> Verdict:
        index: list[int] = []
        rest = excess.worst
        for size in reversed(self.shape):
            rest, position = divmod(rest, size)
            index.insert(0, position)
        worst: dict[str, Any] = {"tensor": self.name, "index": index}
        detail = f"{self.name} {summary or effect}"
        if self.rule.quotes_elements:
            got, wanted = (float(values.flatten()[excess.worst]) for values in (self.found, self.truth))
            worst |= {"got": got, "expected": wanted}
            detail += f"; {f'at {index} ' if index else ''}it is {got:.6g}, not {wanted:.6g}"
        else:
            detail += f"; the worst is at {index}" if index else ""
            data = {key: float(f"{figure:.3g}") for key, figure in data.items()}  # an error may be one element
        is_widened = self.expectation.wide != self.expectation.dtype
        measure = replace(excess.measure, wide=str(self.expectation.wide) if is_widened else "")
        return Verdict(
            "wrong", detail, effect, data={**data, "worst": worst}, measure=measure, is_slight=excess.times < _SLIGHT
        )

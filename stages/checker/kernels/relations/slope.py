"""A hand-written backward pass agrees with finite differences.

This stands in where no reference has the gradient: without one, and for a random function.
"""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from ....internals.autograd import Constants, written_backwards
from ....internals.compiler import eager
from ....internals.switches import without_tf32
from ...core import errors
from ...faults.failures import Defect, Symptom, amount_off
from ...numerics.compare import Blind, Verdict
from ...numerics.rounding import TF32_ROUNDOFF, roundoff
from ..arguments import draws, trees
from ..arguments.arguments import Arguments
from ..arguments.recipes import Slot, seed_of
from ..examiner import LEAST_ROOMY_SIZE
from ..execution.call import Execution, Values, differ, execute
from ..execution.tensors import TensorId
from ..execution.variation import variations_of
from .options import Option
from .relation import Relation, Verdicts

if TYPE_CHECKING:
    from ..examination import Examination
    from ..reproducer import Script

_WORDS = "from the slope of the forward pass"
# A wrong gradient has one key, whether a reference showed it or the slope did.
SLOPE = Symptom("slope", is_inherited=True, needs_its_dtype=True, key="numbers", words=_WORDS)
IDLE_OUTPUT = Symptom("idle output", "contract", names_its_cause=True, needs_its_dtype=True)
_DIRECTIONS = 3
# As shares of each element, in fp32 and in 16 bits. Where the two disagree, curvature or rounding is too strong.
_FINE_STEPS, _COARSE_STEPS = (1e-2, 2.5e-3), (0.2, 0.05)
# As shares of the slope: the least that is allowed, and what needs no second look.
_FLOOR, _PLAINLY_RIGHT = 0.02, 0.001
_DISAGREEMENTS, _ROUNDINGS_IN_FP32, _KINKS = 5, 8, 3
_MOST_ELEMENTS = 1 << 17


def moved(x: Tensor, gradient: Tensor, seed: int, step: float) -> Tensor:
    """It keeps signs and zeros, and so stays inside most domains. Reproducers quote this function.

    In 16 bits each element moves with its gradient, so that their effects add up and stand out from the rounding.
    """
    direction = draws.normal(list(x.shape), seed).clamp(-3, 3) * x.double().nan_to_num(0.0, 0.0, 0.0)
    return (x + step * (direction.abs() * gradient.sign() if x.itemsize < 4 else direction)).to(x.dtype)


@dataclass(frozen=True)
class _Miss:
    seeds: list[int]
    step: float
    limit: float
    slope: float

    def write(self, script: "Script", defect: Defect) -> None:
        name = script.input_of(defect)
        script.quote(draws.normal)
        script.before_backward.append(
            "total = sum((x.detach().double() * y).sum() for x, y in zip(outputs, seeds.values()))"
        )
        script.result[-1] = "return total, result.cpu().double()"
        script.ending = [
            f"x, gradient, errors = values[{name!r}], run(candidate, values)[1], []",
            f"for seed in {self.seeds}:",
            f"    ahead, behind = ({script.quote(moved)}(x, gradient, seed, step) for step in {self.step, -self.step})",
            f"    high, low = (run(candidate, values | {{{name!r}: each}})[0] for each in (ahead, behind))",
            f"    errors.append(float(high - low - (gradient * (ahead.double() - behind)).sum()) / {2 * self.step})",
            "error = float(torch.tensor(errors).square().mean().sqrt())",
            *script.judging(f"differs {_WORDS}", self.limit, self.slope),
        ]


def _rms(values: list[float]) -> float:
    return math.hypot(*values) / math.sqrt(len(values))


class _Slopes:
    """Of the candidate's outputs, each weighted by its `upstream` gradient."""

    def __init__(
        self, examination: "Examination", arguments: Arguments, upstream: Values, *, holds_constants: bool = True
    ) -> None:
        self.examination, self.arguments, self.upstream = examination, arguments, upstream
        self._constants = Constants() if holds_constants else None
        self._here: Tensor | None = None

    def _call(self, name: TensorId | None = None, value: Tensor | None = None) -> Execution:
        def convert(each: TensorId, given: Tensor) -> Tensor:
            return value if each == name and value is not None else given

        with eager():
            return execute(self.examination.space, "candidate", self.arguments, convert=convert, mode=self._constants)

    def gradients(self) -> Values:
        return execute(self.examination.space, "candidate", self.arguments).backward(self.upstream)

    def _weighted(self, name: TensorId | None = None, value: Tensor | None = None) -> Tensor:
        results = self._call(name, value).forward_values(self.upstream)
        return torch.cat([(results[each].double() * weight).flatten() for each, weight in self.upstream.items()])

    def verdict(self, name: TensorId, gradient: Tensor) -> Verdict:
        """`name` is that of an input or a parameter."""
        value = (self.arguments.tensors if name.kind == "input" else self.arguments.weights)[name.name]
        try:
            return self._verdict(name, value, gradient.double())
        except Exception as error:  # the candidate checks its input's domain, which the step has left
            errors.raise_if_out_of_memory(error)
            return Verdict.vacuous(Blind.UNSETTLED)

    def _verdict(self, name: TensorId, value: Tensor, gradient: Tensor) -> Verdict:
        here = self._here = self._weighted() if self._here is None else self._here  # first, for the constants
        is_coarse = value.itemsize < 4
        far_step, step = _COARSE_STEPS if is_coarse else _FINE_STEPS
        seeds = [seed_of(self.arguments.seed, name.name, number) for number in range(_DIRECTIONS)]
        typical = float((gradient * value).norm())

        def difference(seed: int, step: float) -> tuple[float, float, Tensor]:
            """The slope, by how much the gradient misses it, and how far the outputs bend."""
            ahead, behind = moved(value, gradient, seed, step), moved(value, gradient, seed, -step)
            high, low = self._weighted(name, ahead), self._weighted(name, behind)
            rise, claimed = float((high - low).sum()), float((gradient * (ahead.double() - behind)).nansum())
            return rise / (2 * step), (rise - claimed) / (2 * step), (high + low) / 2 - here

        near = [difference(seeds[0], step)]
        if not is_coarse and abs(near[0][1]) < _PLAINLY_RIGHT * min(typical, abs(near[0][0])):
            return Verdict("passed", "equal to the slope", data={"error": abs(near[0][1]) / typical, "allowed": _FLOOR})
        near += [difference(seed, step) for seed in seeds[1:]]
        far = [difference(seed, far_step) for seed in seeds]
        slope, miss = _rms([each[0] for each in near]), _rms([each[1] for each in near])
        disagreement = _rms([one[1] - other[1] for one, other in zip(far, near, strict=True)])
        scale = max(slope, typical)
        limit = _FLOOR * scale + _DISAGREEMENTS * disagreement + self._rounding(is_coarse) * float(here.norm()) / step
        # A forward pass that does not move at all is piecewise constant, and its gradient a convention.
        if not math.isfinite(limit) or not slope:
            return Verdict.vacuous(Blind.UNSETTLED)
        data = {"error": miss / slope, "allowed": limit / slope}
        # The bend grows with the square of the step on a curve, and with the step itself at a kink. Both steps then
        # agree on the mean of two slopes, and a right gradient has only one of them.
        ratio = step / far_step
        kink = (
            _rms([float((b[2] - a[2] * ratio**2).norm()) for a, b in zip(far, near, strict=True)]) / step / (1 - ratio)
        )
        if miss > limit + _KINKS * kink and disagreement < scale / 10:
            effect = f"is {amount_off(data['error'])} {_WORDS}"
            return Verdict.wrong(SLOPE, effect, _Miss(seeds, step, limit, slope), data=data, excess=miss / limit)
        if miss > limit or limit > scale / 2:
            return Verdict.vacuous(Blind.UNSETTLED)
        return Verdict("passed", f"within {data['error']:.2g} of the slope", data=data)

    def _rounding(self, is_coarse: bool) -> float:
        if is_coarse:
            return max(roundoff(self.examination.call.outputs[name].dtype) for name in self.upstream)
        return _ROUNDINGS_IN_FP32 * (
            TF32_ROUNDOFF / 4 if self.examination.launches.uses_tf32 else roundoff(torch.float32)
        )

    def verdicts(self, gradients: Values) -> Verdicts:
        arguments, outline = self.arguments, self.examination.outline
        leaves = {TensorId("input", name): value for name, value in arguments.tensors.items()}
        if not outline.resized_in(arguments.case):  # each parameter costs further calls
            leaves |= {TensorId("parameter", name): value for name, value in arguments.weights.items()}
        names = [
            name for name, value in leaves.items() if name.gradient in gradients and value.dtype == arguments.dtype
        ]
        verdicts = {name: self.verdict(name, gradients[name.gradient]) for name in names}
        wrong = [name for name in names if verdicts[name].outcome == "wrong"]
        verdicts |= {name: self._apart(name) or verdicts[name] for name in wrong}
        return {name.gradient: verdict for name, verdict in verdicts.items()}

    def _apart(self, name: TensorId) -> Verdict | None:
        """An input may also be passed where it gets no gradient, as a teacher's weights. None unless that is why."""
        given, places = self.arguments, list[TensorId]()

        def renamed(slot: Slot) -> Slot:
            if slot.name != name.name:
                return slot
            places.append(TensorId("input", f"{name} in place {len(places) + 1}"))
            return Slot(places[-1].name)

        args, kwargs = trees.with_each(Slot, renamed, given.args, given.kwargs)
        if len(places) < 2:
            return None
        copies = {place.name: given.recipes[name.name] for place in places}
        arguments = replace(given, args=args, kwargs=kwargs, recipes=given.recipes | copies, wants_grad=list(copies))
        apart = _Slopes(self.examination, arguments, self.upstream)
        gradients = apart.gradients()
        found = [apart.verdict(place, gradients[place.gradient]) for place in places if place.gradient in gradients]
        by_outcome = {verdict.outcome: verdict for verdict in found}
        is_explained = len(found) < len(places) and "wrong" not in by_outcome
        return by_outcome.get("vacuous") or by_outcome.get("passed") if is_explained else None


def _idle_output(examination: "Examination", upstream: Values) -> TensorId | None:
    """An output that is only there to be logged, if dropping its gradient is all that the backward pass gets wrong."""
    arguments = replace(examination.arguments, only_output=None)

    def is_wrong_for(given: Values) -> bool:
        slopes = _Slopes(examination, arguments, given)
        return any(verdict.outcome == "wrong" for verdict in slopes.verdicts(slopes.gradients()).values())

    def sends_nothing_back(name: TensorId) -> bool:
        gradients = _Slopes(examination, arguments, {name: every[name]}).gradients()
        return not any(gradient.any() for gradient in gradients.values())

    call = execute(examination.space, "candidate", arguments)
    every = call.draw_upstream(call.values)
    idle = list(filter(sends_nothing_back, every))
    if len(idle) == len(every) > 1:  # one of them may be constant here, and rightly have no gradient
        idle = [name for name in idle if is_wrong_for({name: every[name]})]
    live = {name: value for name, value in upstream.items() if name not in idle}
    if len(idle) == len(every) or len(live) == len(upstream) or (live and is_wrong_for(live)):
        return None
    return next(name for name in idle if name in upstream)


def _applies(examination: "Examination") -> bool:
    case, outline, oracle, call = examination.case, examination.outline, examination.oracle, examination.call
    if examination.space.subject.surrogate or examination.arguments.autocast:
        return False
    is_roomy = all(size >= LEAST_ROOMY_SIZE for size in outline.resized_in(case).values())
    is_finest = case.dtype == "fp32" or (oracle.basis == "itself" and is_roomy)
    is_wanted = is_finest and (not outline.has_reference or oracle.is_random)
    is_small = 0 < outline.shapes.elements(case.sizes) <= _MOST_ELEMENTS
    is_ordinary = all(variation.is_semantic for variation in variations_of(case))
    outputs = (call.outputs[name] for name in call.differentiable())
    return is_wanted and is_small and is_ordinary and bool(written_backwards(outputs))


def _is_bent_on_request(examination: "Examination") -> bool:
    """A term that we switched on, and that leaves the forward pass as it is, may be a regulariser of the gradient."""
    case, outline = examination.case, examination.outline
    floats = (option for option in case.each(Option) if isinstance(option.value, float))
    numbers = [
        option for option in floats if outline.options[option.target].default == 0 and not option.is_owed(outline)
    ]
    if not numbers:
        return False
    arguments = examination.space.arguments(case.without(*numbers), examination.seed)
    without, values = execute(examination.space, "candidate", arguments).values, examination.call.values
    return without.keys() == values.keys() and not any(differ(without[name], values[name]) for name in values)


def judge(examination: "Examination", found: Values, verdicts: Verdicts) -> None:
    is_right_so_far = all(verdict.outcome != "wrong" for verdict in verdicts.values())
    if examination.running.aspect != "backward" or not is_right_so_far or not _applies(examination):
        return
    upstream = examination.oracle.upstream_for(examination.call)
    with without_tf32(examination.space.device):
        slopes = _Slopes(examination, examination.arguments, upstream).verdicts(found)
        # A written pass may also make up for what is detached, as when it doubles the gradient of a symmetric term.
        whole = _Slopes(examination, examination.arguments, upstream, holds_constants=False)
        doubtful = {
            name: found[name] for name, verdict in slopes.items() if verdict.outcome == "wrong" and name in found
        }
        for name, gradient in doubtful.items():
            if (verdict := whole.verdict(name.leaf, gradient)).outcome == "passed":
                slopes[name] = verdict
        wrong = [name for name, verdict in slopes.items() if verdict.outcome == "wrong"]
        if wrong and _is_bent_on_request(examination):
            options = ", ".join(map(str, examination.case.each(Option)))
            examination.facts.gaps.append(f"with {options} only the gradient changes, which was not held to the slope")
            return
        if wrong and (idle := _idle_output(examination, upstream)):
            effect = f"leaves out {idle}, although that requires a gradient"
            slopes |= {name: replace(slopes[name], symptom=IDLE_OUTPUT, effect=effect, detail=effect) for name in wrong}
    verdicts |= {
        name: each for name, each in slopes.items() if each.outcome == "wrong" or not examination.outline.has_reference
    }


RELATION = Relation(judge=judge)

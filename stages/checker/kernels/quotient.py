"""Holding a backward pass against difference quotients of its own forward pass, when there is no reference."""

import math
from collections.abc import Mapping
from dataclasses import replace

import torch
from torch import Tensor

from ..core import errors
from . import draws
from .evidence import FROM_THE_SLOPE, Measure
from .judge import Verdict, amount_off
from .recipes import seed_of
from .rounding import TF32_ROUNDOFF, roundoff
from .sample import Script
from .space import Space
from .trial import Trial, gradient_name, parameter_name, upstream_for

UNSETTLED = "could not be settled by difference quotients"
DIRECTIONS = 3
#: As shares of each element. Where the two quotients disagree, curvature or rounding is too strong to tell.
STEPS = (1e-2, 2.5e-3)
_FLOOR = 0.02
_DISAGREEMENTS = 5
_ROUNDINGS = 8
_KINKS = 3


def direction(value: Tensor, seed: int) -> Tensor:
    """It keeps signs and zeros, and so stays inside most domains. Reproducers quote this function."""
    return draws.normal(list(value.shape), seed) * value.nan_to_num(0.0, 0.0, 0.0)


def seeds(space: Space, name: str) -> list[int]:
    return [seed_of(space.seed, name, number) for number in range(DIRECTIONS)]


def _rms(values: list[float]) -> float:
    return math.hypot(*values) / math.sqrt(len(values))


def _kink(here: Tensor, far: Tensor, near: Tensor) -> float:
    """By how much kinks beside this point, such as a clamp's, may have moved a quotient. Both steps then agree on the
    mean of two slopes, and a right gradient has only one of them.

    `far` and `near` are the means of the outputs a step ahead and a step behind. Their distance from `here` grows with
    the square of the step on a curve, and with the step itself at a kink.
    """
    ratio = STEPS[1] / STEPS[0]
    return float(((near - here) - (far - here) * ratio**2).norm()) / (STEPS[1] * (1 - ratio))


def judge_gradients(
    space: Space, script: Script, gradients: Mapping[str, Tensor], upstream: Mapping[str, Tensor], uses_tf32: bool
) -> dict[str, Verdict]:
    unit = TF32_ROUNDOFF / 4 if uses_tf32 else roundoff(torch.float32)
    verdicts = _judge_each(space, script, gradients, upstream, unit)
    wrong = [name for name, verdict in verdicts.items() if verdict.outcome == "wrong"]
    if wrong and (idle := _idle_output(space, script, upstream, unit)):
        effect = f"leaves out {idle}, although that requires a gradient"
        for name in wrong:
            verdicts[name] = replace(verdicts[name], flaw="idle output", effect=effect, detail=f"{name} {effect}")
    return verdicts


def _idle_output(space: Space, script: Script, upstream: Mapping[str, Tensor], unit: float) -> str | None:
    """An output that is only there to be logged, if dropping its gradient is all that the backward pass gets wrong."""

    def gradients_from(given: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return Trial(space, "candidate", script, seed=space.seed).backward(given)

    def is_wrong_for(given: Mapping[str, Tensor]) -> bool:
        verdicts = _judge_each(space, script, gradients_from(given), given, unit)
        return any(verdict.outcome == "wrong" for verdict in verdicts.values())

    point = script.sample.point
    every = upstream_for(Trial(space, "candidate", Script(space.sample(point.without(*point.of_kind("only_output"))))))
    idle = [path for path in every if not any(each.any() for each in gradients_from({path: every[path]}).values())]
    if len(idle) == len(every) > 1:  # one of them may be constant here, and rightly have no gradient
        idle = [path for path in idle if is_wrong_for({path: every[path]})]
    if len(idle) == len(every) or not any(path in upstream for path in idle):
        return None
    live = {path: value for path, value in upstream.items() if path not in idle}
    if live and is_wrong_for(live):
        return None
    return next(path for path in idle if path in upstream)


def _judge_each(
    space: Space, script: Script, gradients: Mapping[str, Tensor], upstream: Mapping[str, Tensor], unit: float
) -> dict[str, Verdict]:
    values = dict(script.sample.tensors)
    if not space.outline.resized_in(script.sample.point):  # each parameter costs a dozen calls
        values |= {parameter_name(name): value for name, value in script.sample.weights.items()}
    verdicts = {}
    for name, value in values.items():
        label = gradient_name(name)
        if label in gradients and value.dtype == torch.float32:
            try:
                verdicts[label] = _judge_one(space, script, name, value, gradients[label], upstream, unit)
                if verdicts[label].outcome == "wrong":
                    verdicts[label] = _judge_without_constants(space, script, name, upstream, unit) or verdicts[label]
            except Exception as error:  # the candidate checks its input's domain, which the step has left
                errors.raise_if_out_of_memory(error)
                verdicts[label] = Verdict("vacuous", f"{label} {UNSETTLED}", UNSETTLED)
    return verdicts


def _judge_without_constants(
    space: Space, script: Script, name: str, upstream: Mapping[str, Tensor], unit: float
) -> Verdict | None:
    """An input may also be passed where it gets no gradient, as a teacher's weights. None unless that explains it."""
    sample, places = script.sample.with_own_copies(name)
    if len(places) < 2:
        return None
    apart = Script(sample)
    gradients = Trial(space, "candidate", apart, seed=space.seed).backward(upstream)
    live = [place for place in places if gradient_name(place) in gradients]
    if len(live) == len(places):
        return None
    verdicts = [
        _judge_one(space, apart, place, sample.tensors[place], gradients[gradient_name(place)], upstream, unit)
        for place in live
    ]
    by_outcome = {verdict.outcome: verdict for verdict in verdicts}
    return None if "wrong" in by_outcome else by_outcome.get("vacuous") or by_outcome.get("passed")


def _judge_one(
    space: Space,
    script: Script,
    name: str,
    value: Tensor,
    gradient: Tensor,
    upstream: Mapping[str, Tensor],
    unit: float,
) -> Verdict:
    """`name` and `value` are the input's, and `unit` is the size of one rounding in the forward pass."""

    def weighted_outputs(move: Tensor) -> Tensor:
        def convert(each: str, given: Tensor) -> Tensor:
            return given + move if each == name else given

        trial = Trial(space, "candidate", replace(script, before=None, between=None), convert=convert, seed=space.seed)
        return torch.cat([(trial.values[path].double() * weight).flatten() for path, weight in upstream.items()])

    label = gradient_name(name)
    misses, disagreements, slopes, midpoints, noise = [], [], [], [], 0.0
    for seed in seeds(space, name):
        towards, quotients, means = direction(value, seed), [], []
        for step in STEPS:
            ahead, behind = weighted_outputs(step * towards), weighted_outputs(-step * towards)
            quotients.append(float((ahead - behind).sum()) / (2 * step))
            means.append((ahead + behind) / 2)
            noise = _ROUNDINGS * unit * float(ahead.norm()) / step
        misses.append(quotients[-1] - float((gradient.double() * towards).sum()))
        disagreements.append(quotients[0] - quotients[-1])
        slopes.append(quotients[-1])
        midpoints.append(means)

    scale = max(_rms(slopes), float((gradient.double() * value).norm()))
    limit = _FLOOR * scale + _DISAGREEMENTS * _rms(disagreements) + noise
    # A forward pass that does not move at all is piecewise constant, and its gradient a convention.
    if not math.isfinite(limit) or not any(slopes):
        return Verdict("vacuous", f"{label} {UNSETTLED}", UNSETTLED)
    data = {"error": _rms(misses) / _rms(slopes), "allowed": limit / _rms(slopes)}
    if _rms(misses) > limit and _rms(disagreements) < scale / 10:
        here = weighted_outputs(torch.zeros_like(value))
        kinks = [_kink(here, far, near) for far, near in midpoints]
        # Beside terms of order 1, the forward pass rounds so small a change away.
        is_below_a_rounding = _rms(misses) * STEPS[0] < roundoff(torch.float32)
        if is_below_a_rounding or _rms(misses) <= limit + _KINKS * _rms(kinks):
            return Verdict("vacuous", f"{label} {UNSETTLED}", UNSETTLED)
        effect = f"{amount_off(data['error'])} {FROM_THE_SLOPE}"
        return Verdict("wrong", f"{label} {effect}", effect, "quotient", data, Measure(limit=limit))
    if limit > scale / 2:
        return Verdict("vacuous", f"{label} {UNSETTLED}", UNSETTLED)
    return Verdict("passed", f"within {data['error']:.2g} of the difference quotient", data=data)

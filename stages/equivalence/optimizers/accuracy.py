"""Whether an optimizer's updates are right. Updates, not weights: any step leaves weights nearly equal."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter

from ..findings import Finding, from_error
from .subject import MASTER, Role, Subject

SHAPE = (32, 128)
GRADIENT_SCALES = (1e-8, 1e-7, 1e-6, 1e-5, 1e-3, 1.0, 1e3, 1e6)
_TRAJECTORY_STEPS, _SHORT_STEPS, _SYNCED_STEPS = 200, 4, 8
# Multiples of the yardstick's error. A simulator has the method's own; plain rounding varies more with the code.
_MARGINS = {"simulator": 2, "narrow": 6}
# Bias corrections in fp32 are off by about 1e-4, and over a long run a sign-based step may flip a few times.
_STEP_FLOOR, _TRAJECTORY_FLOOR = 2e-4, 2e-3
_SHOWS_NOTHING = 0.75


def _verdict(aspect: str, what: str, error: float, allowed: float) -> Finding:
    detail, data = f"{what} {error:.3g} ({allowed:.2g} allowed)", {"error": error, "allowed": allowed}
    if not math.isfinite(error) or error > allowed:
        return Finding(aspect, "wrong", detail, data)
    if not allowed < _SHOWS_NOTHING:
        return Finding(aspect, "vacuous", f"at this precision, doing nothing would pass: {detail}", data)
    return Finding(aspect, "passed", detail, data)


@cache
def _trajectory(subject: Subject, role: Role, scale: float) -> Tensor:
    weights = subject.initial(*SHAPE, gradient_scale=scale)
    # Weight decay would drown out the smallest gradients.
    undecayed: dict[str, Any] = {"weight_decay": 0.0} if "weight_decay" in subject.spec.options else {}
    run = subject.start(role, [weights], **undecayed)
    for grad in subject.random("trajectory", _TRAJECTORY_STEPS, *SHAPE, scale=scale).to(run.params[0].device):
        run.step([grad])
    return run.weights()[0] - weights.double()


def _trajectory_error(subject: Subject, role: Role, scale: float) -> float:
    truth = _trajectory(subject, "truth", scale)
    return float((_trajectory(subject, role, scale) - truth).norm() / truth.norm())


def gradient_scale(subject: Subject, scale: float) -> Iterator[Finding]:
    """A simulator shares its method's weak spots, so it sets the bar at scale 1, where the method is at ease."""
    aspect, limits = f"gradient_scale/{scale:.0e}", torch.finfo(subject.dtype)
    if not 10 * limits.tiny < scale < limits.max / 10:
        yield Finding(aspect, "not run", f"{subject.variant.dtype} cannot hold such gradients")
        return
    own = _trajectory_error(subject, subject.yardstick, 1.0 if subject.spec.simulator else scale)
    allowed = subject.spec.tolerance or max(_MARGINS[subject.yardstick] * own, _TRAJECTORY_FLOOR)
    error = _trajectory_error(subject, "candidate", scale)
    yield _verdict(aspect, f"relative error of the update over {_TRAJECTORY_STEPS} steps", error, allowed)


def steady_gradients(subject: Subject, shape: Sequence[int], step: int) -> Tensor:
    """Each element keeps its sign, so that no update is a near-tie that rounding could tip."""
    size = 1 + 0.5 * subject.random(f"size {step}", *shape).float().tanh()
    return (subject.random("sign", *shape).float().sign() * size).to(subject.dtype)


def _scenario(
    subject: Subject,
    aspect: str,
    weights: list[Tensor],
    *,
    groups: Callable[[list[Parameter]], list[Any]] = list,
    late: Sequence[int] = (),
    between_steps: Callable[[torch.optim.Optimizer], None] = lambda _: None,
    layout: Callable[[Tensor], Tensor] | None = None,
) -> Finding:
    """A few steps, judged by the worst element of any parameter. `layout` gives gradients their own strides."""

    def updates(role: Role) -> list[Tensor]:
        run = replace(subject.start(role, weights, groups=groups), own_strides=layout is not None)
        for step in range(_SHORT_STEPS * (2 if late else 1)):
            absent = late if step < _SHORT_STEPS else ()
            grads = [steady_gradients(subject, tensor.shape, step) for tensor in weights]
            run.step([None if i in absent else layout(grad) if layout else grad for i, grad in enumerate(grads)])
            between_steps(run.optimizer)
        return [after - before.double() for after, before in zip(run.weights(), weights, strict=True)]

    truth = updates("truth")

    def errors(role: Role) -> list[float]:
        pairs = zip(updates(role), truth, strict=True)
        return [
            float(((got - true).abs().max() / true.abs().max()).nan_to_num(math.inf, math.inf)) for got, true in pairs
        ]

    allowed = subject.spec.tolerance or max(_MARGINS[subject.yardstick] * max(errors(subject.yardstick)), _STEP_FLOOR)
    try:
        error, shape = max(zip(errors("candidate"), (list(w.shape) for w in weights), strict=True))
    except Exception as raised:
        return from_error(aspect, raised, may_refuse=aspect == "transposed")
    return _verdict(aspect, f"in a parameter of shape {shape}, the worst element's update is off by", error, allowed)


def sizes(subject: Subject) -> Iterator[Finding]:
    shapes = [(1,), (31,), (33,), (7, 11, 13), (4099,)]
    yield _scenario(subject, "sizes", [subject.initial(*shape) for shape in shapes])


def groups(subject: Subject) -> Iterator[Finding]:
    """Each group has its own settings, and a schedule changes them between steps."""
    defaults = subject.start("truth", [torch.zeros(8, 8)]).optimizer.param_groups[0]
    second = {"lr": 3 * defaults["lr"]} | ({"weight_decay": 0.0} if "weight_decay" in defaults else {})

    def halve(optimizer: torch.optim.Optimizer) -> None:
        for group in optimizer.param_groups:
            group["lr"] /= 2

    def split(params: list[Parameter]) -> list[Any]:
        return [{"params": params[:1]}, {"params": params[1:], **second}]

    yield _scenario(subject, "groups", [subject.initial(*SHAPE)] * 2, groups=split, between_steps=halve)


def late_gradient(subject: Subject) -> Iterator[Finding]:
    yield _scenario(subject, "late_gradient", [subject.initial(*SHAPE)] * 2, late=[1])


def transposed(subject: Subject) -> Iterator[Finding]:
    """A kernel that walks raw memory is right while the layouts agree, so they must also differ."""
    weights = subject.initial(*SHAPE)
    for case, param, layout in (
        ("both transposed", weights.t(), None),
        ("parameter transposed", weights.t(), Tensor.contiguous),
        ("gradient transposed", weights, lambda grad: grad.t().contiguous().t()),
    ):
        finding = _scenario(subject, "transposed", [param], layout=layout)
        yield replace(finding, data={**finding.data, "case": case})


def steps(subject: Subject) -> Iterator[Finding]:
    """From equal states, each step must land nearer to the simulator's than that does to the exact one."""
    run = subject.start("candidate", [subject.initial(*SHAPE)])
    worst, what = 0.0, ""
    for step in range(_SYNCED_STEPS):
        before, grad = run.state(run.params[0]), subject.random(f"step {step}", *SHAPE)
        run.step([grad])
        after = run.state(run.params[0])
        simulated, exact = (_step_from(subject, role, before, grad) for role in ("simulator", "truth"))
        for key, wanted in simulated.items():
            if not isinstance(wanted, Tensor) or wanted.shape != SHAPE or key not in after:
                continue
            wanted = wanted.double()
            change = wanted - before[MASTER].double() if key == MASTER else wanted
            floor = _STEP_FLOOR / 2 * change.abs() + 2 * torch.finfo(torch.float32).eps * wanted.abs()
            own, error = (wanted - exact.get(key, wanted)).abs() + floor, (after[key].double() - wanted).abs()
            # A value on a boundary may round the other way: twice the worst rounding error, and some to spare.
            share = float(torch.max(error.norm() / own.norm(), error.max() / (4 * own.max())).nan_to_num(math.inf))
            if share >= worst:
                worst, what = share, f"{'the update' if key == MASTER else key} at step {step + 1}"
    detail = f"{what} is {worst:.3g} times as far from the simulator's as its rounding allows"
    yield Finding("steps", "passed" if worst <= 1 else "wrong", detail, {"error": worst, "allowed": 1.0})


def _step_from(subject: Subject, role: Role, state: dict[str, Any], grad: Tensor) -> dict[str, Any]:
    run = subject.start(role, [state[MASTER]])
    (param,) = run.params
    run.optimizer.state[param] = {
        key: value.to(param.dtype, copy=True) if isinstance(value, Tensor) else value
        for key, value in state.items()
        if key != MASTER
    }
    if "step" in state:  # torch.optim insists on a tensor
        run.optimizer.state[param]["step"] = torch.tensor(float(state["step"]))
    run.step([grad])
    return run.state(param)

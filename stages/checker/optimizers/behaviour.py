"""What an optimizer must do exactly, whatever its precision. It is held against itself."""

from collections.abc import Callable
from contextlib import suppress

import torch
from torch import Tensor
from torch.nn import Parameter

from . import inputs, measures
from .cases import Case, Scenario
from .playing import play, play_afresh, seed_step
from .subject import Observation, Subject
from .verdicts import Verdict

BEYOND_INT32 = (1 << 31) + 4096
# Weights, gradient, two states and a temporary, at four bytes each at most.
_BYTES_PER_ELEMENT = 20
# For an optimizer with a random source of its own: how much further than two like runs are from each other.
_NOISE_MARGIN = 1.5


def same_as_control(subject: Subject, case: Case) -> Verdict:
    assert case.control
    control = play(subject, "candidate", case.control)
    got = play(subject, "candidate", case.scenario)
    if got.kept_gradients:
        return Verdict("wrong", "a gradient is still allocated after the backward pass", allowed=0.0)
    if not measures.is_finite(control):
        return Verdict("vacuous", "the run to compare with is not finite")
    ours, theirs = measures.flat(got), measures.flat(control)
    error, allowed = measures.overall(ours, theirs), case.leeway
    if error > allowed:
        again = measures.flat(play_afresh(subject, "candidate", case.control))
        allowed = max(allowed, _NOISE_MARGIN * measures.overall(again, theirs))
    if allowed:
        detail = f"the update differs by {error:.3g} ({allowed:.2g} allowed)"
    else:
        detail = f"{int((ours != theirs).sum()):,} of {len(theirs):,} weights differ"
    if error > allowed:
        return Verdict("wrong", detail, error, allowed)
    if not theirs.any():
        return Verdict("vacuous", "no weight moved")
    return Verdict("passed", detail, error, allowed)


def _unless_the_reference_does_too(
    subject: Subject, case: Case, detail: str, is_broken: Callable[[Observation], object]
) -> Verdict:
    """A method may need to, as Lookahead needs a copy of every weight. Then it is not the candidate's doing."""
    if subject.audit.has("reference"):
        with suppress(Exception):  # a reference that cannot run excuses nothing
            if is_broken(play_afresh(subject, "truth", case.scenario, watch_gradients=True)):
                return Verdict("vacuous", f"{detail}, but the reference does the same")
    return Verdict("wrong", detail)


def idle_weights(subject: Subject, case: Case) -> Verdict:
    update = play(subject, "candidate", case.scenario).updates[-1]
    moved = int(update.count_nonzero())
    detail = f"{moved:,} of {update.numel():,} weights without a gradient differ from their start"
    if moved:
        return _unless_the_reference_does_too(subject, case, detail, lambda run: run.updates[-1].any())
    return Verdict("passed", detail)


def idle_state(subject: Subject, case: Case) -> Verdict:
    held = play(subject, "candidate", case.scenario).state_keys
    detail = f"a frozen parameter has {', '.join(held) or 'no state'} allocated"
    if held:
        return _unless_the_reference_does_too(subject, case, detail, lambda run: run.state_keys)
    return Verdict("passed", detail)


def gradients_unchanged(subject: Subject, case: Case) -> Verdict:
    got = play_afresh(subject, "candidate", case.scenario, watch_gradients=True)
    total = len(measures.flat(got)) * case.scenario.steps
    detail = f"{got.changed_gradients:,} of {total:,} gradient elements differ from what the caller gave"
    if got.changed_gradients:
        return _unless_the_reference_does_too(subject, case, detail, lambda run: run.changed_gradients)
    return Verdict("passed", detail)


def _ends_after_steps(subject: Subject, scenario: Scenario, rows: int) -> Tensor:
    """The first and the last row of a parameter whose rows all start alike and get the same gradients."""
    row = subject.place("candidate", inputs.weights(subject, scenario, 0))
    param = Parameter(row.expand(rows, -1).clone())
    optimizer = subject.build("candidate", [param], scenario.options)
    for step in range(scenario.steps):
        param.grad = None  # or two would be allocated at once
        grad = subject.place("candidate", inputs.gradient(subject, scenario, 0, step))
        param.grad = grad.expand(rows, -1).clone()
        seed_step(step + 1, param.device)
        optimizer.step()
    return torch.stack([param.detach()[0], param.detach()[-1]]).cpu()


def huge(subject: Subject, case: Case) -> Verdict:
    """One row, repeated beyond 2**31 elements: the first and the last must end up as the row does alone."""
    elements = case.where["elements"]
    free = torch.cuda.mem_get_info()[0] if subject.audit.device == "cuda" else 1 << 30
    if elements * _BYTES_PER_ELEMENT > free:
        return Verdict("not run", f"it needs a GPU with {elements * _BYTES_PER_ELEMENT >> 30} GiB free")
    wanted = _ends_after_steps(subject, case.scenario, 1)
    got = _ends_after_steps(subject, case.scenario, elements // wanted.shape[1])
    differing = int((got != wanted).sum())
    detail = f"{differing:,} of {got.numel():,} weights at the ends of {elements:,} differ from a small parameter's"
    return Verdict("wrong" if differing else "passed", detail)

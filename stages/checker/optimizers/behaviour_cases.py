"""Cases in which an optimizer is held against itself: checkpoints, and what it must leave alone."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from .audit import Audit
from .behaviour import BEYOND_INT32
from .cases import MATRIX, Case, Cause, Event, Habits, Scenario, Shape
from .options import Defaults

# Not all multiples of any period, such as Lookahead's, at which an optimizer's state may be easy to rebuild.
_SAVED_STEPS = (1, 5, 7)
_RESUMED_STEPS = 17
_RESUME = Cause("resume", "after load_state_dict", title="a resumed run drifts away from an unbroken one")
_EARLY = Cause(
    "early resume", "when it is saved before the first step", title="a run saved before its first step drifts"
)
_SAVE = Cause("save", "in state_dict()", title="saving a checkpoint changes the rest of the run")
_CHANGE = Cause(
    "change after load",
    "when options change after load_state_dict",
    title="an option that is changed after load_state_dict does not act as it does when changed before saving",
)
_RELEASE = Cause("release", "with gradient release", title="stepping inside the backward pass goes wrong")
_IDLE = Cause("idle weights", "when a parameter has no gradient", title="a parameter without a gradient is updated")
_FROZEN = Cause("idle state", "when a parameter is frozen", "contract", "state is allocated for a frozen parameter")
_GRADIENTS = Cause("gradients", "in step()", "contract", "step() overwrites the caller's gradient")
_HUGE = Cause("huge", "beyond 2**31 elements", title="the update is wrong beyond 2**31 elements")


def _halved(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_halved, value))
    return value / 2 if isinstance(value, float) else value


def _switches_on_more_state(case: Case, candidate: Defaults) -> bool:
    """As `amsgrad` does, or a momentum that was zero."""
    if not case.check.startswith("option/") or case.settled or len(case.where) > 1 or case.scenario.candidate_options:
        return False
    return not candidate.values.get(case.where["option"])


def checkpoints(
    as_given: Scenario, second: Shape, habits: Habits, option_cases: Sequence[Case], candidate: Defaults
) -> Iterator[Case]:
    """Each goes through `torch.save`, and into a new optimizer with new parameters."""
    run = replace(as_given, shapes=(*as_given.shapes, second), steps=_RESUMED_STEPS)

    def interrupted(name: str, scenario: Scenario, step: int, event: Event = "load", **where: Any) -> Case:
        # Changing modes rounds the weights, so the unbroken run must do it too.
        control = replace(scenario, events=("pause",), event_step=step) if habits.has_modes else scenario
        broken = replace(scenario, events=(event,), event_step=step)
        return Case("resume", name, "same", broken, _RESUME, (_SAVE.key,), {"step": step, **where}, control)

    early = interrupted("", run, 0)
    yield replace(early, check="resume_before_first_step", cause=_EARLY, explained_by=(_RESUME.key,))
    for step in _SAVED_STEPS:
        yield interrupted(f"after step {step}", run, step)
    yield replace(interrupted("the run that saved", run, 5, "save", loaded=False), cause=_SAVE, explained_by=())
    yield interrupted("before a parameter's first gradient", replace(run, absent_steps=range(9)), 7, late=True)
    for case in option_cases:
        if _switches_on_more_state(case, candidate):
            resumed = interrupted(f"with {case.name}", case.scenario, 3, option=case.where["option"])
            yield replace(resumed, may_refuse=True)

    # Both runs load a checkpoint, so whatever that loses cancels out.
    in_groups = {key: value for key, value in candidate.values.items() if key in candidate.in_groups}
    changes = {key: _halved(value) for key, value in in_groups.items() if _halved(value) != value}
    if habits.has_modes:  # eval() and train() compute with the other options, and would round differently
        changes = {key: value for key, value in changes.items() if key == "lr"}
    changed = replace(run, events=("load", "change"), event_step=3, steps=10, changes=changes)
    case = Case("change_after_load", "", "same", changed, _CHANGE, control=replace(changed, events=("change", "load")))
    yield case if changes else replace(case, settled=("not run", "its parameter groups hold no known option"))


def contracts(audit: Audit, as_given: Scenario, second: Shape, decayed: Scenario | None) -> Iterator[Case]:
    """`decayed` has so much weight decay that even 16-bit weights would show it."""
    run = decayed or as_given
    idle = replace(run, shapes=(*run.shapes, MATRIX), absent_steps=range(run.steps))
    frozen = replace(idle, frozen=True)
    yield Case("frozen_weights", "no gradient", "idle weights", idle, _IDLE, where={"frozen": False})
    yield Case("frozen_weights", "frozen", "idle weights", frozen, _IDLE, where={"frozen": True})
    yield Case("frozen_state", "", "idle state", frozen, _FROZEN)

    yield Case("gradients_unchanged", "as given", "gradients unchanged", replace(as_given, steps=3), _GRADIENTS)
    if decayed and not audit.options.get("weight_decay"):
        yield Case("gradients_unchanged", "with decay", "gradients unchanged", replace(decayed, steps=3), _GRADIENTS)

    if audit.has("release"):
        ordinary = replace(as_given, shapes=(*as_given.shapes, second), steps=5)
        yield Case("release", "", "same", replace(ordinary, release=True), _RELEASE, control=ordinary)
    if audit.huge:
        row = replace(as_given, shapes=((1, 4096),), steps=2, steady=True)
        yield Case("huge", "", "huge", row, _HUGE, where={"elements": BEYOND_INT32})

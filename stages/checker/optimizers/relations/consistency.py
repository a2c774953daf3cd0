"""A checkpoint, gradient release or another layout changes nothing. The candidate is held against itself."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ...core.cases import UNMOVED
from ...faults.failures import CaseResult, Symptom, amount_off
from .. import measures
from ..cases import Edit, OptimizerCase, Relation, broken, measured, vacuous
from ..planner import Planner
from ..playing import play, play_afresh
from ..reproducer import Script
from ..scenario import Event
from ..subject import Subject

DIFFERS, STALE = Symptom("differs"), Symptom("stale options")
_RESUMED_STEPS = 17
# For an optimizer with a random source of its own: how much further than two like runs are from each other.
_NOISE_MARGIN = 1.5
# Quantised groups may follow the memory's order.
_LAYOUT_LEEWAY = 0.25
_STATEMENTS: dict[tuple[Event, ...], str] = {
    ("save",): "saving a checkpoint changes the rest of the run",
    ("load",): "a resumed run drifts away from an unbroken one",
    ("load", "change"): "an option that is changed after load_state_dict does not act as when changed before saving",
}


class _Layout(Edit):
    growth = UNMOVED


def transposed_cases(plain: OptimizerCase) -> Iterator[OptimizerCase]:
    """A kernel that walks raw memory is right while the two layouts agree, as autograd keeps them."""
    phrases = {"both": "a parameter and its gradient are", "parameter": "a parameter is", "gradient": "a gradient is"}
    for what, phrase in phrases.items():
        which = {"transposed": what}
        edit = _Layout(phrase=f"{phrase} transposed", cause="transposed", where=which, fields=which, may_refuse=True)
        edit = replace(edit, is_rare=what != "both", oddness=what == "parameter")
        yield plain.named("transposed", f"{what} transposed", edit)


def _event(phrase: str, cause: str, step: int, *events: Event) -> Edit:
    fields = {"events": events, "event_step": step}
    return Edit(phrase=phrase, cause=cause, oddness=step, where={"step": step}, fields=fields, is_implied=step > 0)


def _resumed(step: int) -> tuple[Edit, Edit]:
    """It goes through `torch.save`, and into a new optimizer with new parameters."""
    saved = _event(f"a checkpoint is saved after step {step}", "save", step, "save")
    return saved, _event(f"a checkpoint of step {step} is loaded", "resume", step, "load")


def _halved(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_halved, value))
    return value / 2 if isinstance(value, float) else value


def _checkpoints(planner: Planner, run: OptimizerCase) -> Iterator[OptimizerCase]:
    candidate = planner.defaults["candidate"]
    early = _event("it is saved before the first step", "early resume", 0, "load")
    yield run.named("resume_before_first_step", "", *_resumed(1), early)
    # Not all multiples of any period, such as Lookahead's, at which an optimizer's state may be easy to rebuild.
    yield from (run.named("resume", f"after step {step}", *_resumed(step)) for step in (1, 5, 7))
    yield replace(run, where={"loaded": False}).named("resume", "the run that saved", _resumed(5)[0])
    late = Edit(
        phrase="a parameter has had no gradient", cause="late", where={"late": True}, fields={"absent_steps": range(9)}
    )
    yield run.named("resume", "before a parameter's first gradient", late, *_resumed(7))
    for case in list(planner.plan.cases):
        key = case.family.removeprefix("option/")
        # An option that is off by default may switch on more state, as `amsgrad` does.
        if not case.settled and case.announced("").where == {"option": key} and not candidate.values.get(key):
            yield replace(case, relation=run.relation).named("resume", f"with {case.label}", *_resumed(3))

    # Both runs load a checkpoint, so whatever that loses cancels out.
    in_groups = {key: value for key, value in candidate.values.items() if key in candidate.in_groups}
    changes = {key: _halved(value) for key, value in in_groups.items() if _halved(value) != value}
    if planner.plan.interface.has_modes:  # eval() and train() compute with the others, and would round differently
        changes = {key: value for key, value in changes.items() if key == "lr"}
    edit = _event("options change after load_state_dict", "change after load", 3, "load", "change")
    edit = replace(edit, fields={**edit.fields, "steps": 10, "changes": changes})
    case = run.named("change_after_load", "", *(replace(each, where={}) for each in (*_resumed(3), edit)))
    yield case if changes else replace(case, settled=("not run", "its parameter groups hold no known option"))


class Consistency(Relation):
    def cases(self, planner: Planner) -> Iterator[OptimizerCase]:
        if not planner.audit.has("reference"):
            yield from transposed_cases(planner.case(self, planner.steady))
        shapes = (*planner.as_given.shapes, (33,) if planner.takes_vectors else (33, 7))
        run = planner.case(self, replace(planner.as_given, shapes=shapes, steps=_RESUMED_STEPS))
        yield from _checkpoints(planner, run)
        if planner.audit.has("release"):
            fields = {"release": True, "steps": 5}
            yield run.named(
                "release", "", Edit(phrase="it steps inside the backward pass", cause="release", fields=fields)
            )

    def check(self, subject: Subject, case: OptimizerCase, result: CaseResult) -> CaseResult:
        scenario = case.scenario
        # Changing modes rounds the weights, so the unbroken run pauses too.
        pauses: tuple[Event, ...] = ("pause",) if scenario.events else ()
        events = scenario.events[::-1] if scenario.changes else pauses
        plain = replace(scenario, events=events, transposed="", release=False)
        control, got = play(subject, "candidate", plain), play(subject, "candidate", scenario)
        if got.kept_gradients:
            kept = "a gradient is still allocated after the backward pass"
            return replace(broken(result, DIFFERS, "a gradient is not freed", kept), data={"allowed": 0.0})
        if not control.is_finite:
            return vacuous(result, "the run to compare with is not finite")
        ours, theirs = got.flat, control.flat
        error, allowed = measures.overall(ours, theirs), _LAYOUT_LEEWAY if scenario.transposed else 0.0
        if error > allowed:  # the first run at a size may be unlike the rest, which must not pass for noise
            theirs, again = (play_afresh(subject, "candidate", plain).flat for _ in range(2))
            error = measures.overall(ours, theirs)
            allowed = max(allowed, _NOISE_MARGIN * measures.overall(again, theirs))
        detail = f"{int((ours != theirs).sum()):,} of {len(theirs):,} weights differ"
        if allowed:
            detail = f"the update differs by {error:.3g} ({allowed:.2g} allowed)"
        statement = _STATEMENTS.get(scenario.events, "")
        statement += f" (the update is {amount_off(error)})" if statement and got.is_finite else ""
        result = measured(result, STALE if scenario.changes else DIFFERS, error, allowed, detail, statement)
        return result if result.failed or theirs.any() else vacuous(result, "no weight moved")

    def script(self, script: Script) -> list[str]:
        control = f"wanted = run(candidate, OPTIONS, DTYPE, {script.audit.device!r}, False)[0]"
        if script.result.outcome != "wrong":  # either run may be the one that crashes
            return script.run(then=control)
        flat = "got, wanted = (torch.cat([update.flatten() for update in updates]) for updates in (got, wanted))"
        return [*script.run(), control, *script.within_limit(flat, "errors = [(got - wanted).norm() / wanted.norm()]")]

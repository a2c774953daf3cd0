"""An option has the reference's effect: given to the constructor, set for one group, and changed during the run."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import torch

from ...core.cases import Case
from ...faults.failures import CaseResult, Defect, Symptom
from .. import measures, option_search
from ..cases import Edit, OptimizerCase, vacuous
from ..groups import IGNORES_GROUPS, GroupWatch, held_options
from ..option_search import LEAST_EFFECT, UNNOTICED, Setting, effect_of, option_edit
from ..planner import DECAY, Planner
from ..playing import NotRun, Player, play
from ..reproducer import Script
from ..scenario import MATRIX, VECTOR, Scenario
from ..subject import Subject
from .accuracy import Accuracy

IGNORED = Symptom("ignored")
_CHANGE_STEP = 3
_IN_BOTH_LOOPS = ("sizes", "late_gradient", "zero_gradient")
# An update that moves by no more than this has not moved, but for the order of a sum.
NO_EFFECT = 1e-6
# An effect of fewer roundings of the weights' dtype than this may be lost in sound arithmetic.
_ROUNDINGS_OF_AN_EFFECT = 8


def tested_edit(case: Case) -> Edit | None:
    """The one that sets the option under test. Others may set options that it needs."""
    return next((edit for edit in reversed(case.each(Edit)) if edit.target), None)


def control_of(case: OptimizerCase) -> Scenario:
    """The same run without what is done to the option under test."""
    if case.scenario.changes or case.scenario.own_group:
        return replace(case.scenario, events=(), event_step=0, changes={}, own_group={})
    return case.without(*(edit for edit in case.variations if edit.target)).scenario


def _plain_case(planner: Planner) -> OptimizerCase:
    """Two parameters, as an option may leak from one to the next, or treat vectors differently."""
    first = planner.companions or (VECTOR if planner.takes_vectors else MATRIX,)
    return planner.case(Options(), replace(planner.base, shapes=(*first, MATRIX)))


def _through_groups(planner: Planner, case: OptimizerCase) -> OptimizerCase:
    if case.settled:
        return case
    if case.variations[-1].target not in planner.defaults["candidate"].in_groups:
        return replace(case, settled=("refused", "the candidate's parameter groups do not hold it"))
    try:
        effect = effect_of(planner.subject, "truth", case.scenario, control_of(case))
    except NotRun as error:
        return replace(case, settled=("not run", str(error)))
    return case if effect >= LEAST_EFFECT else replace(case, settled=UNNOTICED)


def _factory_drops_group(subject: Subject, case: OptimizerCase) -> bool:
    """One that rescales a group's option has not dropped it."""
    own = case.scenario.own_group
    with suppress(Exception):  # the case will meet this error again, and report it
        with GroupWatch(own) as watch:
            player = Player(subject, "candidate", case.scenario)
        control = Player(subject, "candidate", control_of(case))
        ours, theirs = (held_options(each.optimizer, each.params[-1:], own) for each in (player, control))
        return watch.dropped(player.optimizer, player.params[-1:]) and ours == theirs
    return False


def in_one_group(planner: Planner, around: OptimizerCase, given: OptimizerCase, edit: Edit) -> OptimizerCase:
    """`given` is the case `around` with the `edit`, which only the last parameter's group gets here."""
    key, options = edit.target, around.scenario.options
    own = replace(edit, phrase=f"parameter groups differ in {key}", cause="groups", fields={"own_group": edit.options})
    own = replace(own, options={key: options[key]}) if key in options else replace(own, unset=(key,))
    case = given.named("groups", given.label, own)
    if not _factory_drops_group(planner.subject, case):
        return case
    missed = f"options that differ between groups, as the candidate's factory {IGNORES_GROUPS}"
    if missed not in planner.plan.not_covered:
        planner.plan.not_covered.append(missed)
    return replace(case, settled=("refused", f"the candidate's factory {IGNORES_GROUPS}"))


def scheduled(given: OptimizerCase, edit: Edit, before: Any, after: Any) -> OptimizerCase:
    key = edit.target
    fields = {"events": ("change",), "event_step": _CHANGE_STEP, "changes": {key: after}}
    change = replace(
        edit, phrase=f"{key} changes during the run", cause="schedule", options={key: before}, fields=fields
    )
    return given.named("schedule", f"{key} from {before} to {after}", change)


def _cases_of(planner: Planner, setting: Setting) -> Iterator[OptimizerCase]:
    key, value, around = setting.key, setting.value, setting.around.scenario.options
    edit = replace(option_edit(key, value), target=key, where={"option": key})
    given = setting.around.named(f"option/{key}", f"{key}={value}", edit)
    # At the candidate's own default, the option rightly changes nothing.
    is_default = key not in around and planner.defaults["candidate"].values.get(key) == value
    yield replace(given, settled=setting.settled, relation=Accuracy() if is_default else given.relation)
    if setting.settled or not isinstance(value, bool | float | tuple):
        return
    grouped = _through_groups(planner, in_one_group(planner, setting.around, given, edit))
    yield replace(grouped, relation=Accuracy()) if is_default else grouped
    if isinstance(value, bool):
        # A flag such as `maximize` can be right alone, and still act on the decay where it should not.
        if around.get(DECAY) == 0:
            decay = replace(planner.strong_decay(), where={"decay": True})
            yield replace(given, relation=Accuracy()).named(given.family, f"{given.label}, with decay", decay)
        return  # a flag often decides once and for all which state there is, so no schedule changes it
    after = planner.known.get(key)
    if not after and isinstance(value, float):
        after = value / 5  # not zero: an optimizer may keep no state for a term that is switched off
    yield _through_groups(planner, scheduled(given, edit, value, after))
    if key == "lr":  # as a warm-up begins
        first = 0.0 if _can_be_built(planner, scheduled(given, edit, 0.0, value)) else value / 1000
        yield _through_groups(planner, scheduled(given, edit, first, value))


def _can_be_built(planner: Planner, case: OptimizerCase) -> bool:
    """A constructor may reject a rate of 0. A scheduler never hands it one."""
    try:
        Player(planner.subject, "candidate", case.scenario)
    except Exception:
        return False
    return True


def _in_the_other_loop(planner: Planner, cases: list[OptimizerCase]) -> Iterator[OptimizerCase]:
    """With `foreach` the formulas are written a second time, so the short cases are tried in both forms."""
    audit, values = planner.audit, planner.defaults["candidate"].values
    if "foreach" not in values or "foreach" in {**audit.options, **audit.candidate_options, **audit.vary}:
        return
    usual = audit.device != "cpu" if values["foreach"] is None else values["foreach"]  # torch's rule
    other = {"foreach": not usual}
    edit = Edit(
        phrase=f"foreach is {not usual}", cause="option foreach", where=other, fields={"candidate_options": other}
    )
    try:
        Player(planner.subject, "candidate", edit.apply(planner.base))
    except Exception:  # it has no such form under these options, as with `fused`
        return
    for case in cases:
        family = "option/foreach" if case.family.startswith("option/") else case.family
        if not case.settled and family in ("option/foreach", *_IN_BOTH_LOOPS):
            yield case.named(family, f"foreach={not usual}, {case.label}", edit)


@dataclass(frozen=True)
class Options(Accuracy):
    def cases(self, planner: Planner) -> Iterator[OptimizerCase]:
        found: list[OptimizerCase] = []
        for setting in option_search.settings(planner, _plain_case(planner)) if planner.audit.has("reference") else ():
            if setting.settled and setting.settled[0] == "not run" and setting.key not in planner.audit.vary:
                planner.plan.not_covered.append(f"the option {setting.key}, as {setting.settled[1]}")
            else:
                found += _cases_of(planner, setting)
        yield from [*found, *_in_the_other_loop(planner, [*planner.plan.cases, *found])]
        # A preconditioner can take minutes for the long vector. These are quick, and so fit in any budget.
        for case in found:
            is_given = case.relation == self and case.family.startswith("option/") and not case.settled
            if is_given and not planner.companions:
                alone = replace(case, start=replace(case.start, shapes=(MATRIX,)), where={"shape": list(MATRIX)})
                yield alone.named(case.family, f"{case.label}, one matrix")

    def check(self, subject: Subject, case: OptimizerCase, result: CaseResult) -> CaseResult:
        result, tested = super().check(subject, case, result), tested_edit(case)
        if not tested or not result.data:
            return result
        scenario, control = case.scenario, control_of(case)
        effect = effect_of(subject, "truth", scenario, control)
        if result.outcome == "passed":
            if effect > result.data["allowed"] + result.data["error"]:
                return result
            result = vacuous(result, f"at this precision, getting it wrong could pass: {result.detail}")

        least = max(LEAST_EFFECT, _ROUNDINGS_OF_AN_EFFECT * torch.finfo(subject.dtype).eps)
        got = play(subject, "candidate", scenario)
        if effect < least or effect_of(subject, "rounded", scenario, control) < least or not got.flat.any():
            return result
        moved = measures.distance(measures.overall, play(subject, "candidate", control), got)
        if moved > NO_EFFECT:
            return result
        detail = f"it moves the reference's update by {effect:.3g}, and the candidate's by {moved:.2g}"
        statement = f"an option has no effect: it makes no difference that {tested.phrase}"
        return result.wrong(IGNORED, [Defect("update", statement, detail, result.data["error"])])

    def script(self, script: Script) -> list[str]:
        if script.result.symptom != IGNORED:
            return super().script(script)
        options = script.options("candidate", control_of(script.case))
        return [
            *script.run(),
            f"plain = run(candidate, {options}, DTYPE, {script.audit.device!r}, None)[0]",
            "moved = max(float((a - b).norm() / a.norm()) for a, b in zip(got, plain))",
            f'if moved <= {NO_EFFECT}: sys.exit("the option has no effect")',
        ]

"""What a step must leave alone: a parameter without a gradient, a frozen one's state, and the caller's gradient."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from ...faults.failures import CaseResult, Symptom
from ..cases import Edit, OptimizerCase, Relation, broken, vacuous
from ..planner import DECAY, Planner
from ..playing import play, play_afresh
from ..reproducer import Script
from ..scenario import MATRIX
from ..subject import Observation, Subject

_MOVED = Symptom("idle weights", names_its_cause=True, key="idle weights")
_ALLOCATED = Symptom("idle state", "contract", names_its_cause=True, key="idle state")
_OVERWRITTEN = Symptom("gradients", "contract", names_its_cause=True, key="gradients")


def _unless_shared(
    subject: Subject, case: OptimizerCase, failure: CaseResult, does: Callable[[Observation], object]
) -> CaseResult:
    """A method may need to, as Lookahead needs a copy of every weight. Then it is not the candidate's doing."""
    if subject.audit.has("reference"):
        with suppress(Exception):  # a reference that cannot run excuses nothing
            if does(play_afresh(subject, "truth", case.scenario, watch_gradients=True)):
                return vacuous(failure, f"{failure.detail}, but the reference does the same")
    return failure


def _idle(planner: Planner, relation: Relation, family: str, label: str, *, frozen: bool) -> OptimizerCase:
    start = planner.strong_decay().apply(planner.as_given) if planner.can_set_decay else planner.as_given
    phrase = "a parameter is frozen" if frozen else "a parameter has no gradient"
    fields = {"absent_steps": range(start.steps), "frozen": frozen}
    edit = Edit(phrase=phrase, cause="idle", oddness=frozen, shapes=(MATRIX,), fields=fields, is_implied=True)
    return planner.case(relation, start).named(family, label, replace(edit, where={"frozen": frozen} if label else {}))


class IdleWeights(Relation):
    def cases(self, planner: Planner) -> Iterator[OptimizerCase]:
        yield _idle(planner, self, "frozen_weights", "no gradient", frozen=False)
        yield _idle(planner, self, "frozen_weights", "frozen", frozen=True)

    def check(self, subject: Subject, case: OptimizerCase, result: CaseResult) -> CaseResult:
        update = play(subject, "candidate", case.scenario).updates[-1]
        moved = int(update.count_nonzero()) if case.scenario.absent_steps else 0
        detail = f"{moved:,} of {update.numel():,} weights without a gradient differ from their start"
        if not moved:
            return replace(result, detail=detail)
        failure = broken(result, _MOVED, "a parameter without a gradient is updated", detail)
        return _unless_shared(subject, case, failure, lambda run: run.updates[-1].any())

    def script(self, script: Script) -> list[str]:
        return [*script.run(), 'if got[-1].any(): sys.exit("a parameter without a gradient has moved")']


class IdleState(Relation):
    def cases(self, planner: Planner) -> Iterator[OptimizerCase]:
        yield _idle(planner, self, "frozen_state", "", frozen=True)

    def check(self, subject: Subject, case: OptimizerCase, result: CaseResult) -> CaseResult:
        held = play(subject, "candidate", case.scenario).state_keys
        detail = f"a frozen parameter has {', '.join(held) or 'no state'} allocated"
        if not (held and case.scenario.frozen):
            return replace(result, detail=detail)
        failure = broken(result, _ALLOCATED, "state is allocated for a frozen parameter", detail)
        return _unless_shared(subject, case, failure, lambda run: run.state_keys)

    def script(self, script: Script) -> list[str]:
        return [
            *script.run(),
            f"kept = [entry for part in {script.writer.parts} for entry in part.state.get(params[-1], {{}}).items()]",
            'held = [key for key, x in kept if not isinstance(x, int | float | None) and getattr(x, "ndim", 1)]',
            'if held: sys.exit(f"a frozen parameter has {held} allocated")',
        ]


class GradientsUnchanged(Relation):
    def cases(self, planner: Planner) -> Iterator[OptimizerCase]:
        plain = planner.case(self, replace(planner.base, steps=3))
        yield plain.named("gradients_unchanged", "as given", *planner.job_decay())
        if planner.can_set_decay and not planner.audit.options.get(DECAY):
            yield plain.named("gradients_unchanged", "with decay", planner.strong_decay())

    def check(self, subject: Subject, case: OptimizerCase, result: CaseResult) -> CaseResult:
        got = play_afresh(subject, "candidate", case.scenario, watch_gradients=True)
        total = len(got.flat) * case.scenario.steps
        detail = f"{got.changed_gradients:,} of {total:,} gradient elements differ from what the caller gave"
        if not got.changed_gradients:
            return replace(result, detail=detail)
        failure = broken(result, _OVERWRITTEN, "step() overwrites the caller's gradient", detail)
        return _unless_shared(subject, case, failure, lambda run: run.changed_gradients)

    def script(self, script: Script) -> list[str]:
        changed = "any(not torch.equal(grad.cpu(), gradient(index, step)) for index, grad in enumerate(grads))"
        return script.run(f'if {changed}: sys.exit("step() has changed the gradient")')

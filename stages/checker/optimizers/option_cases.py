"""Cases that make each option matter: given to the constructor, set for one group, and changed during the run."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from . import options
from .cases import Case, Cause, Scenario
from .options import DECAY, Defaults, NoRegime, Regime, with_options
from .subject import Subject
from .verdicts import NotRun

_CHANGE_STEP = 3
DECAY_CAUSE = f"option {DECAY}"


def _is_continuous(value: Any) -> bool:
    """A schedule may change a rate. A flag or a count often decides which state there is, once and for all."""
    return isinstance(value, float | tuple)


def _settled_or_measured(subject: Subject, case: Case, without: Scenario, candidate: Defaults) -> Case:
    """For an option that is set through the parameter groups."""
    if case.where["option"] not in candidate.in_groups:
        return replace(case, settled=("refused", "the candidate's parameter groups do not hold it"))
    try:
        effect = options.effect_of(subject, case.scenario, without)
    except NotRun as error:
        return replace(case, settled=("not run", str(error)))
    if effect < options.LEAST_EFFECT:
        return replace(case, settled=("vacuous", "the reference does not notice it"))
    return replace(case, effect=effect)


def _given(regime: Regime) -> Case:
    key, value = regime.key, regime.value
    helpers = [other for other, setting in regime.scenario.options.items() if setting and other != key]
    return Case(
        f"option/{key}",
        f"{key}={value}",
        "overall error",
        with_options(regime.scenario, **{key: value}),
        Cause(f"option {key}", f"when {key} is {value}"),
        explained_by=tuple(f"option {other}" for other in helpers),
        where={"option": key},
        effect=regime.effect,
        may_refuse=True,
    )


def _in_one_group(subject: Subject, regime: Regime, given: Case, candidate: Defaults) -> Case:
    without = replace(regime.scenario, shapes=(*regime.scenario.shapes, regime.scenario.shapes[-1]))
    case = replace(
        given,
        check="groups",
        scenario=replace(without, own_group={regime.key: regime.value}),
        cause=Cause("groups", f"when parameter groups differ in {regime.key}"),
        explained_by=(*given.explained_by, given.cause.key),
    )
    return _settled_or_measured(subject, case, without, candidate)


def _changed(subject: Subject, given: Case, before: Scenario, after: Any, candidate: Defaults) -> Case:
    key = given.where["option"]
    case = replace(
        given,
        check="schedule",
        name=f"{key} from {before.options[key]} to {after}",
        scenario=replace(before, events=("change",), event_step=_CHANGE_STEP, changes={key: after}),
        cause=Cause("schedule", f"when {key} changes during the run"),
        explained_by=(*given.explained_by, given.cause.key),
    )
    return _settled_or_measured(subject, case, before, candidate)


def _cases_of(subject: Subject, regime: Regime, usual: Any, candidate: Defaults) -> Iterator[Case]:
    given = _given(regime)
    yield given
    if isinstance(regime.value, bool) or _is_continuous(regime.value):
        yield _in_one_group(subject, regime, given, candidate)
    if _is_continuous(regime.value):
        # Not to zero: an optimizer may keep no state for a term that is switched off.
        after = usual or (regime.value / 5 if options.is_number(regime.value) else regime.value)
        yield _changed(subject, given, given.scenario, after, candidate)
    if regime.key == "lr":  # as a warm-up begins
        yield _changed(subject, given, with_options(regime.scenario, lr=0.0), regime.value, candidate)


def all_cases(
    subject: Subject, base: Scenario, with_vector: Scenario, reference: Defaults, candidate: Defaults
) -> Iterator[Case]:
    """Weight decay is tried on a vector too, as some optimizers spare those."""
    for trial in options.trials(subject, reference, candidate):
        try:
            start = with_vector if trial.key == DECAY else base
            regime = options.find_regime(subject, trial, start, reference.values)
        except NoRegime as obstacle:
            unjudged = _given(Regime(trial.key, trial.values[0], base, 0.0))
            yield replace(unjudged, settled=(obstacle.outcome, str(obstacle)))
        else:
            yield from _cases_of(subject, regime, reference.values.get(trial.key), candidate)

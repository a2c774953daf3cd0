"""Cases that make each option matter: given to the constructor, set for one group, and changed during the run."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from . import options
from .cases import Case, Cause, Scenario
from .options import DECAY, Defaults, NoRegime, Regime, Trial, with_options
from .playing import Player
from .subject import Subject
from .verdicts import NotRun

_CHANGE_STEP = 3
_IN_BOTH_LOOPS = ("sizes", "late_gradient", "zero_gradient")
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
    without = regime.scenario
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


def _with_decay(given: Case, known: dict[str, Any]) -> Case:
    """A flag such as `maximize` can be right alone, and still act on the decay where it should not."""
    key = given.where["option"]
    return replace(
        given,
        name=f"{given.name}, with decay",
        scenario=options.strongly_decayed(given.scenario, known),
        cause=Cause(f"option {key} with decay", f"{given.cause.when} and there is weight decay"),
        explained_by=(*given.explained_by, given.cause.key, DECAY_CAUSE),
        where={**given.where, "decay": True},
        effect=None,
    )


def in_the_other_loop(subject: Subject, base: Scenario, cases: Sequence[Case], candidate: Defaults) -> Iterator[Case]:
    """With `foreach` the formulas are written a second time, so the short cases are tried in both forms."""
    audit = subject.audit
    if "foreach" not in candidate.values or "foreach" in {**audit.options, **audit.candidate_options, **audit.vary}:
        return
    usual = candidate.values["foreach"]
    if usual is None:  # torch's rule, which others follow
        usual = audit.device != "cpu"
    try:
        Player(subject, "candidate", replace(base, candidate_options={"foreach": not usual}))
    except Exception:  # it has no such form under these options, as with `fused`
        return
    for case in cases:
        is_of_an_option = case.check.startswith("option/")
        if case.settled or not (is_of_an_option or case.check in _IN_BOTH_LOOPS):
            continue
        yield replace(
            case,
            check="option/foreach" if is_of_an_option else case.check,
            name=f"foreach={not usual}, {case.name}",
            scenario=replace(case.scenario, candidate_options={"foreach": not usual}),
            cause=Cause("option foreach", f"{case.cause.when} and foreach is {not usual}"),
            explained_by=(*case.explained_by, case.cause.key),
            where={**case.where, "foreach": not usual},
        )


def _cases_of(subject: Subject, regime: Regime, reference: Defaults, candidate: Defaults) -> Iterator[Case]:
    given = _given(regime)
    yield given
    if isinstance(regime.value, bool):
        yield _in_one_group(subject, regime, given, candidate)
        if regime.scenario.options.get(DECAY) == 0:
            yield _with_decay(given, reference.values)
    if _is_continuous(regime.value):
        yield _in_one_group(subject, regime, given, candidate)
        after = reference.values.get(regime.key)
        if not after and isinstance(regime.value, float):
            after = regime.value / 5  # not zero: an optimizer may keep no state for a term that is switched off
        yield _changed(subject, given, given.scenario, after, candidate)
    if regime.key == "lr":  # as a warm-up begins
        yield _changed(subject, given, with_options(regime.scenario, lr=0.0), regime.value, candidate)


def _beside_another(subject: Subject, trial: Trial, regimes: Sequence[Regime]) -> Regime | None:
    """An option that does nothing alone may act once another one is set."""
    surroundings = [
        with_options(other.scenario, **{other.key: other.value}) for other in regimes if other.key != trial.key
    ]
    try:
        return options.find_regime(subject, trial, surroundings) if surroundings else None
    except NoRegime:
        return None


def all_cases(subject: Subject, base: Scenario, reference: Defaults, candidate: Defaults) -> Iterator[Case]:
    regimes: list[Regime] = []
    without_regime: list[tuple[Trial, NoRegime]] = []
    for trial in options.trials(subject, reference, candidate):
        surroundings = options.surroundings_of(trial.key, base, reference.values)
        try:
            regimes.append(options.find_regime(subject, trial, surroundings))
        except NoRegime as obstacle:
            without_regime.append((trial, obstacle))

    for trial, reason in without_regime:
        if regime := _beside_another(subject, trial, regimes):
            regimes.append(regime)
        else:
            unjudged = _given(Regime(trial.key, trial.values[0], base, 0.0))
            yield replace(unjudged, settled=(reason.outcome, str(reason)))
    for regime in regimes:
        yield from _cases_of(subject, regime, reference, candidate)

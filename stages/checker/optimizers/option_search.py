"""For each option, a value and a run in which it dominates the update. A name only adds values and runs to try."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..core import errors
from ..core.results import Outcome
from . import measures
from .cases import Edit, OptimizerCase
from .planner import DECAY, STRONG_DECAY, Planner, is_number, plain_value
from .playing import NotRun, Player, play_reference
from .scenario import Scenario
from .subject import Side, Subject

LEAST_EFFECT, _DOMINANT_EFFECT, _EXPLODES = 1e-3, 0.2, 1e4
UNNOTICED: tuple[Outcome, str] = ("vacuous", "the reference does not notice it")


@dataclass(frozen=True)
class Setting:
    """In the case `around`, setting the option to `value` moves the update by `effect`, unless it is `settled`."""

    key: str
    value: Any
    around: OptimizerCase
    effect: float = 0.0
    settled: tuple[Outcome, str] | None = None


def option_edit(key: str, value: Any) -> Edit:
    return Edit(phrase=f"{key} is {value}", cause=f"option {key}", oddness=1, options={key: value}, may_refuse=True)


def effect_of(subject: Subject, side: Side, scenario: Scenario, without: Scenario) -> float:
    """How far that side's update moves between the two, as a share of that in `scenario`."""
    run, other = play_reference(subject, side, scenario), play_reference(subject, side, without)
    explodes = run.flat.norm() > _EXPLODES * other.flat.norm() > 0  # no two implementations would agree there
    if explodes or not (run.is_finite and other.is_finite and run.flat.any()):
        return 0.0
    return measures.distance(measures.overall, other, run)


def _other_numbers(key: str, value: float) -> list[float]:
    if isinstance(value, int):  # a default of 0 is often a float that was typed without its point
        return [3 if value != 3 else 2] if value else [0.5, 3]
    by_name = {"lr": [4 * value], DECAY: [STRONG_DECAY[DECAY]]}.get(key, [0.5, 0.01] if "eps" in key else [])
    numbers = (0.5, 0.9, 0.1, 2.0) if 0 <= value < 1 else (value / 2, value * 2, 0.5)
    return [*by_name, *(number for number in numbers if number != value)]


def values_to_try(planner: Planner) -> Iterator[tuple[str, list[Any]]]:
    """For each option, or each place in one that is a tuple, in the order to try them."""
    audit, candidate = planner.audit, planner.defaults["candidate"]
    yield from ((key, [plain_value(value)]) for key, values in audit.vary.items() for value in values)
    for key, value in planner.known.items():
        is_fixed = key in audit.vary or key in audit.candidate_options or key in audit.simulator_options
        if is_fixed or not (key in candidate.values or candidate.takes_any_keyword):
            continue
        # A flag whose defaults differ is what makes one the candidate and the other the reference.
        if isinstance(value, bool) and candidate.values.get(key, value) == value:
            yield key, [not value]
        elif is_number(value):
            yield key, _other_numbers(key, value)
        for place, part in enumerate(value if isinstance(value, tuple) else ()):
            if is_number(part):
                yield key, [(*value[:place], other, *value[place + 1 :]) for other in _other_numbers(key, float(part))]


def surroundings(planner: Planner, key: str, plain: OptimizerCase) -> Iterator[OptimizerCase]:
    """Some options act only through another: Nesterov's needs momentum, and AMSGrad a variance that can fall."""
    known, betas = planner.known, planner.known.get("betas")
    if key == DECAY:
        yield replace(plain, start=option_edit(DECAY, 0.0).apply(planner.strong_decay().apply(plain.start)))
    yield plain
    if key != "momentum" and known.get("momentum") == 0:
        yield plain.varied(option_edit("momentum", 0.9))
    if key != "betas" and isinstance(betas, tuple) and len(betas) > 1:
        yield plain.varied(option_edit("betas", (betas[0], 0.5, *betas[2:])))
    if key != DECAY and DECAY in known:
        yield plain.varied(planner.strong_decay())


def _try(subject: Subject, setting: Setting) -> Setting:
    scenario = setting.around.varied(option_edit(setting.key, setting.value)).scenario
    try:
        effect = effect_of(subject, subject.model, scenario, setting.around.scenario)
    except NotRun as error:
        return replace(setting, settled=("not run", str(error)))
    if effect < LEAST_EFFECT:
        return replace(setting, settled=UNNOTICED)
    try:
        Player(subject, "candidate", scenario)
    except (ValueError, TypeError, NotImplementedError, AssertionError) as error:
        return replace(setting, settled=("refused", errors.describe(error)))
    except Exception:  # a crash, which the case itself will report
        pass
    return replace(setting, effect=effect)


def _best(subject: Subject, key: str, values: Sequence[Any], runs: Sequence[OptimizerCase]) -> Setting:
    """The first at which the option dominates, or else the one at which it matters most, or else what came nearest."""
    tried = []
    for setting in (Setting(key, value, around) for around in runs for value in values):
        tried.append(_try(subject, setting))
        if tried[-1].effect >= _DOMINANT_EFFECT:
            break
    obstacles = ["not run", "vacuous", "refused"]
    return max(tried, key=lambda each: (each.effect, obstacles.index(each.settled[0]) if each.settled else 0))


def settings(planner: Planner, plain: OptimizerCase) -> Iterator[Setting]:
    subject, to_try = planner.subject, list(values_to_try(planner))
    found = [_best(subject, key, values, list(surroundings(planner, key, plain))) for key, values in to_try]
    # Whatever they are called, a decay shows where the weights are large and so is some rate.
    large = replace(plain, start=replace(plain.start, weight_scale=1.0))
    rates = [key for key, value in planner.known.items() if isinstance(value, float)]
    for best, (key, values) in zip(found, to_try, strict=True):
        if best.effect < _DOMINANT_EFFECT:
            others = [each for each in found if best.settled and not each.settled and each.key != key]
            beside = [each.around.varied(option_edit(each.key, each.value)) for each in others]
            beside += [large, *(large.varied(option_edit(rate, 0.1)) for rate in rates if rate != key)]
            other = _best(subject, key, values[:2], beside)
            if other.effect >= (LEAST_EFFECT if best.settled else _DOMINANT_EFFECT):
                best = other
        yield best

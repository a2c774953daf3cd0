"""Finding the options that both sides take, and for each one the settings at which it dominates the update."""

import inspect
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor

from ..core import errors
from ..core.results import Outcome
from . import measures
from .any_optimizer import keywords_of
from .cases import Scenario
from .playing import Player
from .subject import Side, Subject
from .verdicts import NotRun, play_reference

DECAY = "weight_decay"
#: Decoupled decay then takes 5 % of a weight in each step, and coupled decay is half the size of the gradient.
STRONG_DECAY = {"lr": 0.1, DECAY: 0.5}
# These choose the code or the storage, not the mathematics. A job tries them as variants.
_OF_THE_IMPLEMENTATION = ("foreach", "fused", "capturable", "differentiable", "compile", "triton", "release")
_OF_THE_STORAGE = ("size", "bits", "dim", "seed", "quant", "kahan", "round", "master")
_DOMINANT_EFFECT = 0.2
LEAST_EFFECT = 1e-3
_EXPLODES = 1e4


@dataclass(frozen=True)
class Defaults:
    """One side's options, with the values that they have under the user's settings."""

    values: dict[str, Any]
    #: Those that its parameter groups hold.
    in_groups: set[str]


@dataclass(frozen=True)
class Trial:
    """Values for one option, or for one place in it if it is a tuple, in the order to try them."""

    key: str
    values: list[Any]


@dataclass(frozen=True)
class Regime:
    """In `scenario`, setting the option to `value` moves the reference's update by `effect`."""

    key: str
    value: Any
    scenario: Scenario
    effect: float


class NoRegime(Exception):
    def __init__(self, outcome: Outcome, detail: str) -> None:
        super().__init__(detail)
        self.outcome = outcome


def _plain(value: Any) -> Any:
    if isinstance(value, Tensor) and value.numel() == 1:
        return float(f"{value.item():.6g}")
    return tuple(value) if isinstance(value, list) else value


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def defaults_of(subject: Subject, side: Side, scenario: Scenario) -> Defaults:
    keywords = keywords_of(subject.factory(side))
    values = {key: each.default for key, each in keywords.items() if each.default is not inspect.Parameter.empty}
    try:
        optimizer = Player(subject, side, scenario).optimizer
        groups = optimizer.param_groups
    except Exception:  # every case will meet this error again, and report it
        return Defaults({key: _plain(value) for key, value in subject.given_options(side).items()}, set())
    if any(each.kind is each.VAR_KEYWORD for each in keywords.values()):
        # The signature does not say what else it takes, but the optimizer's own defaults do.
        parts = getattr(optimizer, "parts", [optimizer])
        values = {**getattr(parts[0], "defaults", {}), **values}
    values |= subject.given_options(side)
    return Defaults({key: _plain(value) for key, value in values.items()}, {key for group in groups for key in group})


def _other_numbers(key: str, value: float) -> list[float]:
    if key == "lr":
        return [4 * value]
    if "eps" in key:
        return [0.5, 0.01]
    if 0 <= value < 1:
        return [number for number in (0.5, 0.9, 0.1, 2.0) if number != value]
    return [value / 2, value * 2, 0.5]


def _trials_of(key: str, value: Any) -> Iterator[Trial]:
    if isinstance(value, bool):
        yield Trial(key, [not value])
    elif key == DECAY and is_number(value):
        yield Trial(key, [STRONG_DECAY[DECAY]])
    elif isinstance(value, int):
        # A default of 0 is often a float that was typed without its point.
        yield Trial(key, [0.5, 3] if value == 0 else [3 if value != 3 else 2])
    elif isinstance(value, float):
        yield Trial(key, _other_numbers(key, value))
    elif isinstance(value, tuple):
        for place, part in enumerate(value):
            if is_number(part):
                yield Trial(key, [(*value[:place], other, *value[place + 1 :]) for other in _other_numbers(key, part)])


def trials(subject: Subject, reference: Defaults, candidate: Defaults) -> Iterator[Trial]:
    audit = subject.audit
    for key, values in audit.vary.items():
        yield from (Trial(key, [_plain(value)]) for value in values)
    for key, value in reference.values.items():
        is_fixed = key in audit.vary or key in audit.candidate_options or key in audit.simulator_options
        if is_fixed or key not in candidate.values:
            continue
        if any(word in key for word in (*_OF_THE_IMPLEMENTATION, *_OF_THE_STORAGE)):
            continue
        if isinstance(value, bool) and candidate.values[key] != value:
            continue  # this flag is what makes one the candidate and the other the reference
        yield from _trials_of(key, value)


def with_options(scenario: Scenario, **options: Any) -> Scenario:
    return replace(scenario, options={**scenario.options, **options})


def strongly_decayed(scenario: Scenario, known: dict[str, Any]) -> Scenario:
    strong = {key: value for key, value in STRONG_DECAY.items() if is_number(known.get(key))}
    return replace(with_options(scenario, **strong), weight_scale=1.0)


def surroundings_of(key: str, base: Scenario, known: dict[str, Any]) -> list[Scenario]:
    """Some options act only through another: Nesterov's needs momentum, and AMSGrad a variance that can fall."""
    if key == DECAY:
        return [with_options(strongly_decayed(base, known), **{DECAY: 0.0})]
    found = [base]
    if key != "momentum" and known.get("momentum") == 0:
        found.append(with_options(base, momentum=0.9))
    betas = known.get("betas")
    if key != "betas" and isinstance(betas, tuple) and len(betas) > 1:
        found.append(with_options(base, betas=(betas[0], 0.5, *betas[2:])))
    if DECAY in known:
        found.append(strongly_decayed(base, known))
    return found


def effect_of(subject: Subject, scenario: Scenario, without: Scenario) -> float:
    """How far the reference's update moves between the two, as a share of that in `scenario`."""
    truth, other = play_reference(subject, "truth", scenario), play_reference(subject, "truth", without)
    if not measures.is_finite(truth) or not measures.is_finite(other) or not measures.flat(truth).any():
        return 0.0
    if measures.flat(truth).norm() > _EXPLODES * measures.flat(other).norm() > 0:
        return 0.0  # no two implementations would agree there
    return measures.distance(measures.overall, other, truth)


def _try(subject: Subject, key: str, value: Any, surrounding: Scenario) -> Regime:
    scenario = with_options(surrounding, **{key: value})
    try:
        effect = effect_of(subject, scenario, surrounding)
    except NotRun as error:
        raise NoRegime("not run", str(error)) from None
    if effect < LEAST_EFFECT:
        raise NoRegime("vacuous", "the reference does not notice it")
    try:
        Player(subject, "candidate", scenario)
    except (ValueError, TypeError, NotImplementedError, AssertionError) as error:
        raise NoRegime("refused", errors.describe(error)) from None
    except Exception:  # a crash, which the case itself will report
        pass
    return Regime(key, value, surrounding, effect)


def find_regime(subject: Subject, trial: Trial, surroundings: list[Scenario]) -> Regime:
    """The first setting at which the option dominates, or else the one at which it matters most."""
    found, obstacles = [], []
    for surrounding in surroundings:
        for value in trial.values:
            try:
                found.append(_try(subject, trial.key, value, surrounding))
            except NoRegime as obstacle:
                obstacles.append(obstacle)
                continue
            if found[-1].effect >= _DOMINANT_EFFECT:
                return found[-1]
    if not found:
        raise min(obstacles, key=lambda obstacle: ("refused", "vacuous", "not run").index(obstacle.outcome))
    return max(found, key=lambda regime: regime.effect)

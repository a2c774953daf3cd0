"""Telling rounding from change. A difference is held to how far one rounding of its module's inputs moves side a."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass

from ..checker.numerics import GROSS
from .observations import Difference, Observation, Place, Report, Suspect
from .tape import SCRIPT, modules_around

# A perturbation is over two roundings in size, so this is about the checker's six for a 16-bit kernel.
_MARGIN = 2.5
# Of a row's size: what fp32 leaves in one element of a sum that cancels.
_LEAST_IN_AN_ELEMENT = 1e-5
# One draw of the noise can be lucky. It settles a failure only of a large tensor, by so many times its limit.
_LARGE, _CLEARLY = 256, 1.5
# Where a pretrained model magnifies rounding beyond this, the error lies in few directions, and may be all in the norm.
_SLIGHT_NOISE, _COHERENT = 0.05, 0.75
_LOST_IN_ROUNDING = "rounding alone moves it too far"
_ON_EACH_ELEMENT = ("input", "output", "gradient of input", "gradient of output", "update")


@dataclass(frozen=True)
class Judgement:
    """`allowed` is the limit for the whole tensor. A failing one is `times` its limit in this `part`."""

    observation: Observation
    allowed: float
    part: str = ""
    times: float = 0.0
    #: Why it shows nothing, if it does not.
    blind: str = ""

    @property
    def place(self) -> Place:
        return self.observation.place

    @property
    def size(self) -> float:
        return self.observation.difference.whole

    @property
    def is_of_a_weights_gradient(self) -> bool:
        return self.observation.key.kind == "projection"

    @property
    def has_a_gross_limit(self) -> bool:
        return self.place.phase in ("forward", "backward") and self.allowed >= GROSS

    @property
    def is_lost_in_rounding(self) -> bool:
        return self.blind == _LOST_IN_ROUNDING

    @property
    def fails(self) -> bool:
        return bool(self.part) and not self.blind


def judge(observation: Observation, noise: Difference, inherited: float = 0) -> Judgement:
    found, place = observation.difference, observation.place
    allowed = max(found.floor, _MARGIN * noise.whole) + _MARGIN * inherited
    limits = {"whole": (found.whole, allowed)}
    if not inherited:
        limits["rows"] = (found.row, _MARGIN * noise.row)
    # Slight noise points every way, and so barely changes the norm of a large tensor. A wrong scale does nothing else.
    if place.phase in ("forward", "backward") and observation.elements >= _LARGE and noise.whole < _SLIGHT_NOISE:
        limits["scale"] = (abs(found.growth), max(found.floor, _MARGIN * noise.growth, _COHERENT * noise.whole))
    # A table that is computed from exact numbers has no noise, so each of its elements is held to its own rounding.
    if observation.key.kind in _ON_EACH_ELEMENT and place.phase != "input":
        limits["elements"] = (found.element, _MARGIN * noise.element + _LEAST_IN_AN_ELEMENT)
    if observation.mismatch:
        limits = {"mismatch": (math.inf, 0), **limits}
    if found.bias:
        limits = {"bias": (abs(found.bias), 0), **limits}
    for part, (size, limit) in limits.items():
        if not size <= limit:
            return Judgement(observation, allowed, part, size / limit if limit else math.inf)
    is_blind = allowed >= GROSS and found.whole >= GROSS / 2 and place.phase != "update"
    return Judgement(observation, allowed, blind=_LOST_IN_ROUNDING if is_blind else "")


def _with_inherited(report: Report) -> Iterator[Suspect]:
    """In the order of the tape. A gradient that reaches the optimizer has the difference that it had after its pass."""
    after_backward: dict[str, float] = {}
    for each in sorted(report.observations, key=lambda each: each.order):
        if each.key.kind == "projection":
            after_backward[each.source] = each.difference.whole
        yield each, after_backward.get(each.source, 0) if each.key.kind == "gradient" else 0


def suspects(report: Report) -> list[Suspect]:
    """Those that differ by more than the rounding of their own elements."""
    failing = [each for each in _with_inherited(report) if judge(each[0], Difference(), each[1]).part]
    return [each for each in failing if not is_by_chance(each[0], report)]


def is_settled(suspected: Sequence[Suspect], perturbed: Report) -> bool:
    """Whether more steps of noise could change no verdict: each passes, or its like has failed clearly."""
    measured = {each.key for each in perturbed.observations}
    if all(each.key in measured for each, _ in suspected):
        return True
    noise = _pooled(perturbed.observations)
    judgements = [judge(each, noise.get(_pool(each), Difference()), inherited) for each, inherited in suspected]
    failing = [each for each in judgements if each.part]
    clear = {
        _pool(each.observation)
        for each in failing
        if each.observation.key in measured and each.observation.elements >= _LARGE and each.times > _CLEARLY
    }
    return all(_pool(each.observation) in clear for each in failing)


def is_by_chance(observation: Observation, followed: Report) -> bool:
    """Any two runs of a script that sets no seed draw other weights. Ours do so only if the sides draw differently."""
    return observation.difference.is_another_draw and SCRIPT in followed.drew_differently and not followed.seeds_itself


def judge_all(followed: Report, perturbed: Report | None) -> list[Judgement]:
    """In the order of the tape."""
    noise = _pooled(perturbed.observations if perturbed else ())
    judgements: list[Judgement] = []
    for observation, inherited in _with_inherited(followed):
        judgement = judge(observation, Difference(), inherited)
        if is_by_chance(observation, followed):
            judgement = Judgement(observation, math.inf)
        elif judgement.part:
            own_noise = noise.get(_pool(observation), Difference())
            judgement = judge(observation, own_noise, inherited)
            if why := _why_blind(judgement, own_noise, followed) or _why_inherited(judgement, judgements):
                judgement = Judgement(observation, judgement.allowed, blind=why)
        judgements.append(judgement)
    return judgements


def _why_blind(judgement: Judgement, noise: Difference, followed: Report) -> str:
    place, floor = judgement.place, judgement.observation.difference.floor
    if place.phase in ("input", "weights") and noise.whole > floor:
        return "it differs between two runs of side a, whatever the seed; make the script repeatable"
    if not math.isfinite(noise.whole):
        return "a rounding of its inputs makes it overflow"
    if not judgement.part or place.phase not in ("forward", "backward"):
        return ""
    if place.module in followed.drew_differently - {SCRIPT}:
        return "the sides draw their random numbers in different ways; switch dropout off"
    if place.step and any(_is_in(weight, place.module, followed) for weight in followed.unmatched_weights):
        return "it has weights that could not be handed over, and these have been updated"
    return ""


def _why_inherited(judgement: Judgement, earlier: list[Judgement]) -> str:
    """The script's own code gets its labels from where the inputs come, and those are not handed over."""
    if not judgement.part or judgement.place.module != SCRIPT or judgement.place.phase not in ("forward", "backward"):
        return ""
    inputs = [each for each in earlier if each.place.phase == "input" and (each.blind or math.isinf(each.allowed))]
    return "the sides draw other data; make the script repeatable" if inputs else ""


def _is_in(weight: str, module: str, followed: Report) -> bool:
    """Whether this is the innermost module around one of b's weights that has a partner."""
    return next(filter(None, map(followed.partners.get, modules_around(weight))), None) == module


def _pool(observation: Observation) -> tuple[str, ...]:
    """The same tensor in every step: one draw of the noise can be lucky, above all for a loss."""
    key = observation.key
    return key.kind, key.path, observation.place.phase, observation.source


def _pooled(observations: Iterable[Observation]) -> dict[tuple[str, ...], Difference]:
    pools: dict[tuple[str, ...], Difference] = {}
    for each in observations:
        earlier = pools.get(_pool(each), Difference())
        pools[_pool(each)] = Difference(*map(max, astuple(earlier), map(abs, astuple(each.difference))))
    return pools

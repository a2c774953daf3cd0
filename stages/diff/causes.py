"""From the tensors that differ to their causes: one for a change in all like modules, with all that follows from it."""

from dataclasses import dataclass

from .comparison import Findings
from .limits import Judgement
from .observations import PHASES
from .tape import SCRIPT, is_inside


@dataclass
class Cause:
    """`own` show it directly, the earliest first. `consequences` differ because of it."""

    key: str
    own: list[Judgement]
    consequences: list[Judgement]

    @property
    def first(self) -> Judgement:
        return self.own[0]


def kind_of(module: str, findings: Findings) -> str:
    return findings.tape.modules[module].kind if module in findings.tape.modules else SCRIPT


def find(findings: Findings) -> list[Cause]:
    """The earliest first."""
    failing = [each for each in findings.judgements if each.fails]
    causes: dict[str, Cause] = {}
    # What can explain another difference is looked at before it, in whichever step it first shows.
    for judgement in sorted(failing, key=_precedence):
        if explanation := next((each for each in causes.values() if _follows_from(judgement, each, findings)), None):
            explanation.consequences.append(judgement)
        else:
            key = _key(judgement, findings)
            causes.setdefault(key, Cause(key, [], [])).own.append(judgement)
    for cause in causes.values():
        cause.own.sort(key=lambda each: each.observation.order)
    return sorted(causes.values(), key=lambda cause: cause.first.observation.order)


def _precedence(judgement: Judgement) -> tuple[int, bool, bool]:
    phase = PHASES.index(judgement.place.phase)
    return phase, not judgement.observation.is_absent, judgement.observation.key.kind in ("projection", "weight")


def _key(judgement: Judgement, findings: Findings) -> str:
    place, kind = judgement.place, judgement.observation.key.kind
    if place.phase in ("input", "weights"):
        return place.phase
    if place.phase == "update":
        return "update" if kind == "update" else f"update:{SCRIPT}"
    return f"{place.phase}:{kind_of(place.module, findings)}"


def _follows_from(judgement: Judgement, cause: Cause, findings: Findings) -> bool:
    place, first = judgement.place, cause.first
    if first.place.phase == "input" and place.phase not in ("input", "weights"):
        # The script's own code may use its inputs too, as labels. Those of another shape could not be handed over.
        return bool(first.observation.mismatch) or (place.module == SCRIPT and place.phase != "update")
    if place.phase == "backward":
        return first.place.phase in ("forward", "backward") and _gradient_follows(judgement, cause, findings)
    if place.phase != "update":
        return False
    if place.module == SCRIPT and cause.key == "update" and judgement.observation.key.kind == "weight":
        return True  # one that only a's optimizer moves
    gradients = [each.observation for each in (*cause.own, *cause.consequences) if each.is_of_a_weights_gradient]
    if place.module == SCRIPT:  # these are handed over only at the optimizer's step, so clipping spreads a difference
        return bool(gradients)
    return any(each.is_absent and each.source == judgement.observation.source for each in gradients)


def _gradient_follows(judgement: Judgement, cause: Cause, findings: Findings) -> bool:
    place, modules = judgement.place, {each.place.module for each in cause.own}
    if cause.first.observation.is_absent:
        # A gradient that is cut off is missing in all that came before it, and too small in the modules around the cut.
        return judgement.observation.is_absent or any(is_inside(module, place.module) for module in modules)
    is_alike = cause.key == f"forward:{kind_of(place.module, findings)}"
    return is_alike or bool(modules & set(place.sharers) - {SCRIPT})

"""From the tensors that differ to their causes: one for a change in all like modules, with all that follows from it."""

from collections.abc import Iterator
from dataclasses import dataclass

from .comparison import Findings
from .limits import Judgement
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
        if explanation := next(_explanations(judgement, causes, findings), None):
            explanation.consequences.append(judgement)
        else:
            key = _key(judgement, findings)
            causes.setdefault(key, Cause(key, [], [])).own.append(judgement)
    for cause in causes.values():
        cause.own.sort(key=lambda each: each.observation.order)
    return sorted(causes.values(), key=lambda cause: cause.first.observation.order)


def _precedence(judgement: Judgement) -> int:
    if judgement.place.phase != "backward":
        return 0 if judgement.place.phase != "update" else 5
    is_of_a_weight = judgement.observation.key.kind == "projection"
    return (1 if judgement.observation.is_absent else 3) + is_of_a_weight


def _key(judgement: Judgement, findings: Findings) -> str:
    place, kind = judgement.place, judgement.observation.key.kind
    if place.phase in ("input", "weights"):
        return place.phase
    if place.phase == "update":
        return "update" if kind == "update" else f"update:{SCRIPT}"
    return f"{place.phase}:{kind_of(place.module, findings)}"


def _explanations(judgement: Judgement, causes: dict[str, Cause], findings: Findings) -> Iterator[Cause]:
    place, observation = judgement.place, judgement.observation
    for cause in causes.values():
        first = cause.first
        if place.phase == "backward" and first.place.phase in ("forward", "backward"):
            if cause.key == _key(judgement, findings) and not first.observation.is_absent:
                continue
            modules = {each.place.module for each in cause.own}
            is_alike = cause.key == f"forward:{kind_of(place.module, findings)}"
            # A gradient that is cut off is missing in all that came before, and lacking in the modules around the cut.
            is_cut = first.observation.is_absent and observation.is_absent and first.place.module != place.module
            is_around = first.observation.is_absent and any(is_inside(module, place.module) for module in modules)
            if is_alike or is_cut or is_around or modules & set(place.sharers) - {SCRIPT}:
                yield cause
        # Gradients are handed over only at the optimizer's step, so what the script does with them inherits.
        elif place.phase == "update" and place.module == SCRIPT:
            if any(each.observation.key.kind == "projection" for each in (*cause.own, *cause.consequences)):
                yield cause
        if first.place.phase == "input" and first.observation.mismatch and place.phase != "weights":
            yield cause  # nothing could be handed over

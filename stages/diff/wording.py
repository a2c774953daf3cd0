"""A cause in words: where, how large, since when, and what float64 says."""

import math
import re
from collections.abc import Iterable
from typing import Any

from jobrunner.base import sketches, text

from .causes import Cause, kind_of
from .comparison import Findings
from .limits import Judgement
from .observations import Evaluation, Inspection, Operation
from .tape import SCRIPT

_PHASES = {
    "input": "the inputs",
    "weights": "the initial weights of {}",
    "forward": "the forward pass of {}",
    "backward": "the backward pass of {}",
    "update": "the optimizer's step",
}
# In float64 the sides compute the same thing if this little of their difference is left.
_LEFT_IN_FLOAT64 = 0.05
_CLEARLY_NEARER = 1.5
# Results are the same if their moments agree to this share of the fault's size. A kernel in fp32 is then no suspect.
_SAME_MOMENTS = 1e-5


def check_name(judgement: Judgement) -> str:
    return f"{judgement.place.phase}/{judgement.place.module}"


def patterns(modules: Iterable[str]) -> list[str]:
    """`layers.*.mlp (32)` for those that differ only in their numbers."""
    groups: dict[str, list[str]] = {}
    for module in dict.fromkeys(modules):
        groups.setdefault(re.sub(r"\.\d+(?=\.|$)", ".*", module), []).append(module)
    return [f"{pattern} ({len(names)})" if len(names) > 1 else names[0] for pattern, names in groups.items()]


def statement(judgement: Judgement) -> str:
    """Such as "its output differs by 3%"."""
    observation, what = judgement.observation, judgement.place.what
    if judgement.part == "mismatch":
        return observation.mismatch if observation.key.kind == "update" else f"{what} {observation.mismatch}"
    if judgement.part == "scale":
        growth = observation.difference.growth
        return f"{what} is {text.share(abs(growth))} {'larger' if growth > 0 else 'smaller'} in b"
    if judgement.part == "bias":
        growth = observation.difference.bias
        return f"{what} is {text.share(abs(growth))} smaller in {'a' if growth > 0 else 'b'}"
    if math.isinf(judgement.size):
        return f"{what} is not finite on one side only"
    if observation.difference.is_another_draw:
        return f"{what} is another random draw, with the same mean and spread"
    if not judgement.size:
        return f"{what} is identical"
    if not observation.difference.floor:
        return f"{what} differs in {text.share(judgement.size)} of its elements"
    where = f", and far more in some {judgement.part}" if judgement.part in ("rows", "elements") else ""
    return f"{what} differs by {text.share(judgement.size)}{where}"


def against_its_limit(judgement: Judgement) -> str:
    if judgement.part in ("rows", "elements"):
        times = f"{text.number(float(f'{judgement.times:.2g}'))} times" if math.isfinite(judgement.times) else "beyond"
        return f"its worst {judgement.part.removesuffix('s')} is off by {times} what rounding explains"
    is_measured = judgement.part in ("", "whole") and 0 < judgement.allowed < math.inf and 0 < judgement.size < math.inf
    return f"rounding explains up to {text.share(judgement.allowed)}" if is_measured else ""


def fault(cause: Cause, findings: Findings, *, is_first: bool) -> dict[str, Any]:
    first, place = cause.first, cause.first.place
    modules = patterns(each.place.module for each in cause.own)
    if place.module == SCRIPT and place.phase != "input":
        subject = "the script's code around the optimizer" if place.phase == "update" else "the script's own code"
    else:
        subject = _PHASES[place.phase].format(place.module)
    evidence = {
        "When": f"from step {place.step}{'; nothing differs before it' if is_first else ''}",
        "Class": _classes(cause, findings),
        "Limit": against_its_limit(first),
        "Modules": text.some(modules, 4) if len({each.place.module for each in cause.own}) > 1 else "",
    }
    location = place.location
    if inspections := _inspections(cause, findings):
        is_same, evidence["In float64"] = _verdict(*inspections)
        evaluations = [each.native if is_same else each.wide for each in inspections]
        for side, (own, other) in (("a", evaluations), ("b", evaluations[::-1])):
            if (line := _first_to_part(own, other, min(1, first.size))) and line.location:
                evidence[f"Line in {side}"] = f"{line.location}: {text.one_line(line.source, 160)}"
                location = line.location
    if place.phase == "input" and findings.recorded.passes_left_out:
        evidence["Mind"] = "they may come from passes that were not compared; more `steps` would cover those"
    return {
        "key": cause.key,
        "title": f"{subject}: {statement(first)}",
        "severity": "wrong",
        "location": location,
        "checks": list(dict.fromkeys(map(check_name, (*cause.own, *cause.consequences)))),
        "evidence": {heading: said for heading, said in evidence.items() if said},
    }


def _classes(cause: Cause, findings: Findings) -> str:
    module, followed = cause.first.place.module, findings.followed
    if cause.key == "update":
        ours, theirs = (", ".join(report.optimizers) for report in (followed, findings.recorded))
    elif module == SCRIPT:
        return ""
    else:
        theirs = kind_of(module, findings)
        ours = next((followed.modules[own].kind for own, other in followed.partners.items() if other == module), theirs)
    return theirs if ours == theirs else f"{theirs} in a, {ours} in b"


def _inspections(cause: Cause, findings: Findings) -> tuple[Inspection, Inspection] | None:
    """Only if the copies show the difference too."""
    for judgement in cause.own if findings.perturbed and findings.free else ():
        a, b = (report.inspections.get(judgement.observation.key) for report in (findings.perturbed, findings.free))  # type: ignore[union-attr]
        if a and b and _distance(a.native, b.native) > judgement.size / 2:
            return a, b
    return None


def _distance(one: Evaluation, other: Evaluation) -> float:
    return sketches.compare(one.sketch, other.sketch).size


def _verdict(a: Inspection, b: Inspection) -> tuple[bool, str]:
    """Whether they compute the same thing, and a sentence."""
    if (left := _distance(a.wide, b.wide)) > _LEFT_IN_FLOAT64 * _distance(a.native, b.native):
        by = f", {text.share(left)} apart" if math.isfinite(left) else ""
        return False, f"the sides compute different things{by}"
    if not (math.isfinite(a.error) and math.isfinite(b.error)):
        return True, f"the sides compute the same thing, but {'a' if math.isinf(a.error) else 'b'} is not finite"
    errors = f"a is {text.share(a.error)} from it, and b {text.share(b.error)}"
    if max(a.error, b.error) < _CLEARLY_NEARER * min(a.error, b.error):
        return True, f"the sides compute the same thing: {errors}"
    return True, f"the sides compute the same thing, and {'a' if a.error < b.error else 'b'} is nearer: {errors}"


def _first_to_part(own: Evaluation, other: Evaluation, size: float) -> Operation | None:
    """The earliest operation that leads to the result through values that the other side never has."""

    def has_twin(operation: Operation) -> bool:
        tolerance = _SAME_MOMENTS * size * operation.moments[-1]
        return any(
            all(abs(one - two) <= tolerance for one, two in zip(operation.moments, each.moments, strict=True))
            for each in other.operations
        )

    waiting, parted = [] if own.result is None else [own.result], set()
    while waiting:
        if (number := waiting.pop()) not in parted and not has_twin(own.operations[number]):
            parted.add(number)
            waiting += own.operations[number].inputs
    return own.operations[min(parted)] if parted else None

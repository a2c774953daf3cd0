"""Whether the same cases gave the same numbers in two runs, from the sketches that both stored."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ..base import sketches
from ..base.sketches import Movement, State
from ..base.text import share
from ..records.results import CHECKER_STAGES, Record
from .model import Change, Drift

_WORST_FIRST: tuple[State, ...] = ("changed", "not comparable", "within rounding", "identical")
_EXACT_PROJECTIONS = sketches.MANY // 2
_FAR_LARGER = 3


class _Tensor(NamedTuple):
    case: str
    name: str
    movement: Movement


def of_stage(stage: str, base: Record, new: Record, labels: tuple[str, str]) -> list[Drift]:
    """`labels` name the two runs."""
    if not (base.sketches or new.sketches or {base.uses, new.uses} & set(CHECKER_STAGES)):
        return []
    lacking = [label for label, record in zip(labels, (base, new), strict=True) if not record.sketches]
    if lacking:
        return [_not_compared(stage, "", f"no sketches in {' or '.join(lacking)}")]
    found = []
    for subject in {**new.sketches, **base.sketches}:
        if subject in base.sketches and subject in new.sketches:
            found.append(_of_subject(stage, subject, base.sketches[subject], new.sketches[subject]))
        else:
            found.append(_not_compared(stage, subject, f"no sketches in {labels[subject in base.sketches]}"))
    return found


def changes(drifts: Sequence[Drift]) -> list[Change]:
    return [
        Change("changed", drift.stage, "numbers", drift.subject, "as before", amount(drift.size), drift.detail)
        for drift in drifts
        if drift.state == "changed"
    ]


def amount(size: float | None) -> str:
    if size is None:
        return "changed"
    return f"changed by about {share(size)}" if math.isfinite(size) else "changed to or from NaN, infinity or all zeros"


def _not_compared(stage: str, subject: str, why: str) -> Drift:
    return Drift(stage, subject, "not comparable", {}, None, why)


def _of_subject(stage: str, subject: str, base: str, new: str) -> Drift:
    try:
        tensors = _tensors(sketches.unpack(base), sketches.unpack(new))
    except ValueError as error:
        return _not_compared(stage, subject, str(error))
    by_case: dict[str, State] = {}
    for tensor in tensors:
        state = tensor.movement.state
        by_case[tensor.case] = min(by_case.get(tensor.case, state), state, key=_WORST_FIRST.index)
    counted = Counter(by_case.values())
    cases = {state: counted[state] for state in _WORST_FIRST if counted[state]}

    changed = [tensor for tensor in tensors if tensor.movement.state == "changed"]
    if changed:
        return Drift(stage, subject, "changed", cases, *_size(changed))
    why = "other inputs, or in one run only" if counted["not comparable"] else ""
    for state in ("within rounding", "identical"):
        if counted[state]:
            return Drift(stage, subject, state, cases, None, why)
    return Drift(stage, subject, "not comparable", cases, None, why)


def _tensors(base: Sequence[sketches.Sketch], new: Sequence[sketches.Sketch]) -> list[_Tensor]:
    before = {(sketch.case, sketch.tensor): sketch for sketch in base}
    after = {(sketch.case, sketch.tensor): sketch for sketch in new}
    found = []
    for key in {**after, **before}:
        is_in_both = key in before and key in after
        found.append(
            _Tensor(*key, sketches.compare(before[key], after[key]) if is_in_both else Movement("not comparable"))
        )
    return found


def _size(changed: Sequence[_Tensor]) -> tuple[float, str]:
    """The change in the first case that was sketched closely, which is the user's own; else all changes pooled."""
    finite = [tensor for tensor in changed if math.isfinite(tensor.movement.size)]
    unbounded = [tensor for tensor in changed if math.isinf(tensor.movement.size)]
    if not finite:
        return math.inf, f"in {_place(changed[0])}"

    exact = [tensor for tensor in finite if tensor.movement.projections >= _EXACT_PROJECTIONS]
    if exact:
        main = max((tensor for tensor in exact if tensor.case == exact[0].case), key=lambda t: t.movement.size)
        size, details = main.movement.size, [f"in {_place(main)}"]
    else:
        pooled = sketches.pooled_size(tensor.movement for tensor in finite)
        size = pooled.size
        pooling = f"pooled over {len(finite):,} tensors, such as" if len(finite) > 1 else "in"
        details = [f"{pooling} {_place(finite[0])}"]
        if pooled.projections < _EXACT_PROJECTIONS:
            details.append("a rough estimate")

    largest = max(finite, key=lambda tensor: tensor.movement.size)
    if largest.movement.size > _FAR_LARGER * size:
        details.append(f"roughly {share(largest.movement.size)} in {_place(largest)}")
    if unbounded:
        details.append(f"{amount(math.inf)} in {_place(unbounded[0])}")
    return size, "; ".join(details)


def _place(tensor: _Tensor) -> str:
    return f"{tensor.name} ({tensor.case})"

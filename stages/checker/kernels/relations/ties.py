"""Tied elements share the right gradient, and a top-k picks no index twice. A tie may be broken either way."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from ...faults.failures import Defect
from ...numerics.compare import FEW_JOLTS, NUMBERS, Verdict
from ...numerics.limits import rows
from ..execution.call import Values
from ..execution.tensors import TensorId
from .accuracy import rule_for
from .relation import Relation, Verdicts
from .values import Unusual

if TYPE_CHECKING:
    from ..examination import Examination
    from ..reproducer import Script

# As shares of the tied elements' gradient: how far a jolt moves each, how little their sum, and how far it may be off.
_JUMP, _STEADY, _LIMIT = 1 / 4, 1 / 20, 1 / 3


def has_repeats(indices: Tensor) -> bool:
    """In any row. Reproducers quote this function."""
    return bool((indices.sort(dim=-1).values.diff(dim=-1) == 0).any())


class _Repeat:
    def write(self, script: "Script", defect: Defect) -> None:
        script.ending = script.remaining(defect, f"{script.quote(has_repeats)}({script.TESTED})")


@dataclass(frozen=True)
class _WrongSum:
    places: list[int]
    limit: float

    def write(self, script: "Script", defect: Defect) -> None:
        script.ending = [
            f"error = abs(float(({script.TESTED} - run(reference, values)).flatten()[{self.places}].sum()))",
            *script.judging("is off in the sum over a tie", self.limit),
        ]


def _shared_wrongly(examination: "Examination", name: TensorId, found: Tensor) -> _WrongSum | None:
    values = rows(examination.arguments.tensors[name.name])
    tied = values == values.amax(dim=1, keepdim=True)
    truth = rows(examination.oracle.truth[name]) * tied
    size = truth.abs().sum(dim=1)
    jump, wobble = torch.zeros_like(size), torch.zeros_like(size)
    for draw in examination.spreads.jolts(rule_for(examination).unit, FEW_JOLTS):
        change = rows(draw[name]) * tied - truth
        jump, wobble = jump.maximum(change.abs().amax(dim=1)), wobble.maximum(change.sum(dim=1).abs())
    is_shared = (jump > _JUMP * size) & (wobble < _STEADY * size) & (size > _STEADY * size.max())
    is_off = is_shared & ((rows(found) * tied - truth).sum(dim=1).abs() > _LIMIT * size)
    if not is_off.any():
        return None
    row = int(is_off.long().argmax())
    return _WrongSum((tied[row].nonzero()[:, 0] + row * tied.shape[1]).tolist(), _LIMIT * float(size[row]))


def judge(examination: "Examination", found: Values, verdicts: Verdicts) -> None:
    targets = [each.target for each in examination.case.each(Unusual) if each.value == "ties"]
    for name, verdict in verdicts.items() if targets else ():
        is_in_doubt = verdict.excused or verdict.blind or verdict.data.get("allowed", 0) > _STEADY
        if verdict.outcome == "wrong" or not is_in_doubt or name not in found:
            continue
        if found[name].dtype == torch.int64 and found[name].ndim > 1:
            if has_repeats(found[name]) and not has_repeats(examination.oracle.own[name]):
                verdicts[name] = Verdict.wrong(NUMBERS, "picks an index twice", _Repeat())
        elif name == TensorId("input", targets[0]).gradient and (
            evidence := _shared_wrongly(examination, name, found[name])
        ):
            verdicts[name] = Verdict.wrong(NUMBERS, "is shared wrongly among tied elements", evidence)


RELATION = Relation(judge=judge)

"""A hand-written backward pass gives 0 for an upstream gradient of 0. `gradcheck` demands that too.

A term that ignores the upstream gradient misses a loss scale, and the weight of a step of accumulation. This judges
what the slope cannot, such as a penalty that leaves the forward pass as it is.
"""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from ...faults.failures import Defect, Symptom
from ...numerics.compare import Blind, Verdict
from ..execution.call import Values, execute
from .relation import Relation, Verdicts

if TYPE_CHECKING:
    from ..examination import Examination
    from ..reproducer import Script

UNSCALED = Symptom("unscaled", is_inherited=True)


def is_left(gradient: Tensor) -> bool:
    """A gradient that is normalised is rightly NaN at 0. Reproducers quote this function."""
    return bool(gradient.double().nan_to_num(0.0, 0.0, 0.0).any())


class _LeftOver:
    def write(self, script: "Script", defect: Defect) -> None:
        script.before_backward.append("seeds = {name: torch.zeros_like(seed) for name, seed in seeds.items()}")
        script.ending = script.remaining(defect, f"{script.quote(is_left)}({script.TESTED})")


def judge(examination: "Examination", found: Values, verdicts: Verdicts) -> None:
    unsettled = [name for name, verdict in verdicts.items() if name.is_gradient and verdict.blind is Blind.UNSETTLED]
    if not unsettled or examination.outline.has_reference:
        return
    call = execute(examination.space, "candidate", examination.arguments)
    gradients = call.backward(
        {name: torch.zeros_like(each) for name, each in examination.oracle.upstream_for(call).items()}
    )
    for name in unsettled:
        if name in gradients and is_left(gradients[name]):
            verdicts[name] = Verdict.wrong(UNSCALED, "is not 0 for an upstream gradient of 0", _LeftOver())


RELATION = Relation(judge=judge)

"""Ordinary finite inputs give finite results. With a reference, the comparison says so already."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from ...faults.failures import Defect, Symptom
from ...numerics.compare import Verdict
from ..examiner import LEAST_ROOMY_SIZE
from ..execution.call import Values
from ..execution.variation import uses_given_values
from .options import Option
from .relation import Relation, Verdicts

if TYPE_CHECKING:
    from ..examination import Examination
    from ..reproducer import Script

NOT_FINITE = Symptom("not finite", is_inherited=True)


def is_spoiled(x: Tensor) -> bool:
    """Some infinities may be meant, as in masked scores. Reproducers quote this function."""
    return bool(x.isnan().any() or (x.numel() and x.isinf().all()))


class Spoiled:
    def write(self, script: "Script", defect: Defect) -> None:
        script.ending = script.remaining(defect, f"{script.quote(is_spoiled)}({script.TESTED}.double())")


def _ignores_a_whole_row(labels: Tensor) -> bool:
    """The mean over its labels is then rightly NaN."""
    return labels.dtype in (torch.int32, torch.int64) and bool((torch.atleast_1d(labels) < 0).all(dim=-1).any())


def _is_ordinary(examination: "Examination") -> bool:
    """The variance of one element is rightly NaN, and so may anything be under an option that we guessed."""
    outline, case, arguments = examination.outline, examination.case, examination.arguments
    is_roomy = all(size >= LEAST_ROOMY_SIZE for size in outline.resized_in(case).values())
    is_guess = any(option.trust(outline) == "guessed" for option in case.each(Option))
    # Plain code is often defined only for some values, such as angles or boxes, which ours may not be. The first
    # call tries that, and where it fails the recorded values are kept.
    is_drawn = any(leaf.role != "kept" for leaf in outline.shapes.leaves.values()) and not uses_given_values(case)
    is_guess |= examination.outline.is_plain_torch and is_drawn and case.family != "cold"
    given = (*arguments.tensors.values(), *arguments.weights.values())
    return is_roomy and not is_guess and all(x.double().isfinite().all() for x in given if x.is_floating_point())


def judge(examination: "Examination", found: Values, verdicts: Verdicts) -> None:
    if examination.outline.has_reference or not examination.is_plain:
        return
    truth = examination.oracle.truth
    spoiled = [
        name for name in verdicts if name in found and is_spoiled(truth[name]) and is_spoiled(found[name].double())
    ]
    if (
        not spoiled
        or not _is_ordinary(examination)
        or any(map(_ignores_a_whole_row, examination.arguments.tensors.values()))
    ):
        return
    for name in spoiled:
        effect = "is NaN" if truth[name].isnan().any() else "is infinite"
        detail = f"{effect}, though every input is finite; if it is not defined for such values, give them a `range`"
        verdicts[name] = Verdict("wrong", detail, effect, symptom=NOT_FINITE, is_finite=False, evidence=Spoiled())


RELATION = Relation(judge=judge)

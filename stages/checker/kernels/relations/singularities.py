"""Plain torch gives no NaN at 0 if it has a limit there, as sin(x) / x does.

Without a reference, a NaN at 0 may be the only answer, as for x / |x|. Its own results close to 0 tell the two apart.
A probability of 0 may give anything, but must not send an index out of bounds.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from ...core import errors
from ...core.cases import Case
from ...numerics.compare import Verdict
from ..arguments import draws
from ..execution.call import Values
from ..execution.tensors import TensorId
from ..oracle import widening
from ..outline import Outline, Trust
from .finite import NOT_FINITE, Spoiled
from .relation import Planning, Relation, Verdicts
from .values import Unusual

if TYPE_CHECKING:
    from ..examination import Examination

# Results this close to 0 agree to about as many digits if there is a limit, and else to none.
_NEAR, _AGREEMENT = 1e-6, 1e-4
_DIRECTIONS = 3


class _AtZero(Unusual):
    is_crossed = False

    def trust(self, outline: Outline) -> Trust:
        return "guessed"


class _ZeroShare(_AtZero):
    def is_blamed_for(self, error: Exception) -> bool:
        return errors.is_bad_index(error)


def cases(planning: Planning) -> Iterator[Case]:
    outline = planning.outline
    if outline.is_plain_torch and not outline.has_reference and planning.dtype == "fp32":
        for name, leaf in outline.shapes.leaves.items():
            if leaf.free and leaf.rank:  # it has both signs, so 0 lies inside its domain
                yield planning.plain.varied(_AtZero("zero rows", name), family="zeros")
            elif leaf.is_share:
                yield planning.plain.varied(_ZeroShare("one zero", name), family="zeros")


def _near_zero(examination: "Examination", target: str, seed: int) -> Values:
    def moved(name: TensorId, value: Tensor) -> Tensor:
        wide = widening(torch.float64)(name, value)
        if name != TensorId("input", target):
            return wide
        return wide.where(wide != 0, _NEAR * draws.normal(list(wide.shape), seed).double())

    return examination.oracle.run(moved)


def _has_a_limit(nearby: list[Tensor], spoiled: Tensor) -> bool:
    first, *others = nearby
    if any(each.shape != spoiled.shape or not each.isfinite().all() for each in nearby):
        return False
    typical = float(first.square().mean().sqrt())
    return all((first - other)[spoiled].abs().max() <= _AGREEMENT * typical for other in others)


def judge(examination: "Examination", found: Values, verdicts: Verdicts) -> None:
    """Nothing else is judged here: at 0, results rightly hang on epsilons and kinks."""
    for at_zero in examination.case.each(_AtZero):
        spoiled = {name: found[name].isnan() for name in verdicts if name in found and found[name].isnan().any()}
        finite = [name for name in verdicts if name not in spoiled]
        verdicts.clear()
        verdicts |= dict.fromkeys(finite, Verdict("passed", "no NaN"))
        if not spoiled or examination.oracle.wide != torch.float64 or isinstance(at_zero, _ZeroShare):
            return
        try:
            nearby = [_near_zero(examination, at_zero.target, seed) for seed in range(_DIRECTIONS)]
        except Exception as error:
            errors.raise_if_out_of_memory(error)
            return
        for name, where in spoiled.items():
            if _has_a_limit([each[name] for each in nearby], where):
                detail = "is NaN at 0, though it nears one finite value from every side"
                verdicts[name] = Verdict(
                    "wrong", detail, "is NaN", symptom=NOT_FINITE, is_finite=False, evidence=Spoiled()
                )


RELATION = Relation(("zeros",), cases, judge=judge)

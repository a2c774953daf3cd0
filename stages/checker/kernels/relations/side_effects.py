"""Its outputs have the reference's types, and it writes only where it is meant to."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import torch

from ...faults.failures import Defect, Symptom
from ...numerics.compare import SHAPE, Verdict
from ..execution.tensors import TensorId
from ..facts import KernelResult
from ..sources.inputs import GRAD_OUTPUT
from .accuracy import Mismatch
from .relation import Relation, Verdicts

if TYPE_CHECKING:
    from ..examination import Examination
    from ..reproducer import Script

_DTYPE = Symptom("dtype", "contract", names_its_cause=True)
# A kernel that overwrites an input does so wherever it has made no copy.
_CHANGED = Symptom("changed", "contract", names_its_cause=True)
_STRAY_WRITE = Symptom("stray write")


def _name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _loses_nothing(found: torch.dtype, wanted: torch.dtype, arithmetic: torch.dtype) -> bool:
    """A loss in fp32 from 16-bit inputs is common. So is a reference that computes in float64 to be safe."""
    if not (found.is_floating_point and wanted.is_floating_point):
        return False
    return found.itemsize > wanted.itemsize or (wanted == torch.float64 and found in (arithmetic, torch.float32))


def output_type(examination: "Examination", running: KernelResult) -> KernelResult:
    arguments, verdicts = examination.arguments, Verdicts()
    for name in examination.oracle.forward:
        got, wanted = examination.forward_values.get(name), examination.oracle.own[name]
        if got is None or got.shape != wanted.shape:
            effect = "is missing" if got is None else f"has shape {list(got.shape)}, not {list(wanted.shape)}"
            verdicts[name] = Verdict.wrong(SHAPE, effect, None if got is None else Mismatch())
        elif got.dtype == wanted.dtype or (arguments.autocast and got.dtype in (arguments.arithmetic, torch.float32)):
            continue
        elif _loses_nothing(got.dtype, wanted.dtype, arguments.arithmetic):
            examination.facts.notes.append(
                f"{name} is {_name(got.dtype)} where the reference's is {_name(wanted.dtype)}"
            )
        else:
            evidence = Mismatch("got.dtype != want.dtype and got.itemsize <= want.itemsize")
            verdicts[name] = Verdict.wrong(_DTYPE, f"is {_name(got.dtype)}, not {_name(wanted.dtype)}", evidence)
    return examination.failure(replace(running, flowing={}), verdicts) or replace(running, outcome="passed")


@dataclass(frozen=True)
class _Write:
    is_stray: bool

    def write(self, script: "Script", defect: Defect) -> None:
        assert isinstance(defect.tensor, TensorId)
        (script.before_backward if defect.tensor.kind == "upstream" else script.before_forward).extend(
            [
                f"watched = {defect.tensor.code}.detach()",
                "bits = getattr(torch, f'int{8 * watched.itemsize}')",
                "storage = lambda: watched.new_empty(0).set_(watched.untyped_storage()).view(bits).clone()",
                "before = storage()",
            ]
        )
        inside = "differs.as_strided(watched.shape, watched.stride(), watched.storage_offset())"
        counted = f"differs.sum() > {inside}.sum()" if self.is_stray else inside
        script.surrounds_inputs |= self.is_stray
        script.result = ["differs = storage() != before", f"return ({counted}).any()"]
        script.ending = script.remaining(defect)


def _writes(examination: "Examination", running: KernelResult, *, of_upstream: bool) -> KernelResult | None:
    """An input that the call is meant to change is an output, and is judged as one."""
    watched = {
        name: each for name, each in examination.call.watched.items() if (name.kind == "upstream") == of_upstream
    }
    if not watched:
        return None
    results = [name.name for name in examination.oracle.forward if name.kind == "written"]
    allowed = {*examination.outline.in_place, *results}
    stray, changed = [], []
    for name, each in watched.items():
        inside, outside = each.changes()
        examination.facts.changed_inputs += (name.name,) * bool(inside)
        is_allowed = GRAD_OUTPUT in allowed if of_upstream else name.name in allowed or examination.may_write_inputs
        if outside:
            statement = f"{name.noun} has the memory beside it overwritten"
            detail = f"{name}: {outside} elements outside it were overwritten"
            stray.append(Defect(name, statement, detail, evidence=_Write(is_stray=True)))
        elif inside and not is_allowed:
            detail = f"{name}: {inside} of its elements were changed"
            changed.append(Defect(name, f"{name.noun} is overwritten", detail, evidence=_Write(is_stray=False)))
    if not examination.outline.has_reference and examination.call.values and not of_upstream:
        examination.facts.notes += [f"it updates {name} in place, which is taken for a state" for name in results]
    if not (defects := stray or changed):
        return replace(running, outcome="passed")
    return running.wrong(
        _STRAY_WRITE if stray else _CHANGED, defects, detail="; ".join(each.detail for each in defects)
    )


RELATION = Relation(
    checks={
        "output_type": output_type,
        "inputs_unchanged": partial(_writes, of_upstream=False),
        "grad_output_unchanged": partial(_writes, of_upstream=True),
    }
)

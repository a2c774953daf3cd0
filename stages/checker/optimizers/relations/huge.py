"""One row, repeated beyond 2**31 elements: the first and the last must end up as the row does alone."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import Parameter

from ...faults.failures import CaseResult, Symptom
from .. import inputs
from ..cases import Edit, OptimizerCase, Relation, broken
from ..planner import Planner
from ..playing import seed_step
from ..reproducer import Script
from ..scenario import Scenario
from ..subject import Subject

_WIDTH = 4096
BEYOND_INT32 = (1 << 31) + _WIDTH
# Weights, gradient, two states and a temporary, at four bytes each at most.
_BYTES_PER_ELEMENT = 20


class _Repeated(Edit):
    runs_once = True


def _ends_after_steps(subject: Subject, scenario: Scenario, rows: int) -> Tensor:
    """The first and the last row of a parameter whose rows all start alike and get the same gradients."""
    row = subject.place("candidate", inputs.weights(subject, scenario, 0))
    param = Parameter(row.expand(rows, -1).clone())
    optimizer = subject.build("candidate", [param], scenario)
    for step in range(scenario.steps):
        param.grad = None  # or two would be allocated at once
        grad = subject.place("candidate", inputs.gradient(subject, scenario, 0, step))
        param.grad = grad.expand(rows, -1).clone()
        seed_step(step + 1, param.device)
        optimizer.step()
    return torch.stack([param.detach()[0], param.detach()[-1]]).cpu()


class Huge(Relation):
    def cases(self, planner: Planner) -> Iterator[OptimizerCase]:
        if planner.audit.huge:
            row = replace(planner.as_given, shapes=((1, _WIDTH),), steps=2, steady=True)
            edit = _Repeated(phrase="a parameter has over 2**31 elements", cause="huge")
            yield planner.case(self, row, elements=BEYOND_INT32).named("huge", "", edit)

    def check(self, subject: Subject, case: OptimizerCase, result: CaseResult) -> CaseResult:
        if not case.each(_Repeated):
            return result  # the row alone is what the others are held to
        elements = case.where["elements"]
        needed = elements * _BYTES_PER_ELEMENT
        if needed > (torch.cuda.mem_get_info()[0] if subject.audit.device == "cuda" else 1 << 30):
            detail = f"it needs a GPU with {needed >> 30} GiB free"
            return replace(result, outcome="not run", detail=detail, lacked_memory=True)
        wanted, got = (_ends_after_steps(subject, case.scenario, rows) for rows in (1, elements // _WIDTH))
        differing = int((got != wanted).sum())
        detail = f"{differing:,} of {got.numel():,} weights at the ends of {elements:,} differ from a small parameter's"
        if differing:
            return broken(result, Symptom("huge"), "the update is wrong", detail)
        return replace(result, detail=detail)

    def script(self, script: Script) -> list[str]:
        audit, case = script.audit, script.case
        return [
            "def ends(rows):",
            f"    param = torch.nn.Parameter(start[0].to({audit.device!r}).expand(rows, -1).clone())",
            "    optimizer = candidate([param], **OPTIONS)",
            '    if hasattr(optimizer, "train"): optimizer.train()',
            f"    for step in range({case.scenario.steps}):",
            f"        param.grad = gradient(0, step).to({audit.device!r}).expand(rows, -1).clone()",
            "        torch.manual_seed(step + 1); optimizer.step()",
            "    return torch.stack([param.detach()[0], param.detach()[-1]]).cpu()",
            "wanted = ends(1)",
            *script.guarded(f"got = ends({case.where['elements'] // _WIDTH})"),
            'if not torch.equal(got, wanted): sys.exit("the first or the last row differs from a small parameter\'s")',
        ]

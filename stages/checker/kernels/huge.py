"""Inputs of more than 2**31 elements, where 32-bit offsets overflow.

Float64 would not fit, so a few rows are repeated to the full height, and one copy of each is judged: some at the
start, some at the overflow and some at the end. The upstream gradient is zero elsewhere, which makes sums over rows
those of the few as well.
"""

import os
from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from ...internals.launches import Launches
from ..core import errors
from .evidence import CaseResult, Seen, Symptom
from .expectation import Expectation
from .grading import Grader
from .plan import FEW_ROWS
from .point import Case
from .prober import Prober
from .sample import Sample, Script
from .space import Space
from .trial import Trial, gradient_name, written_name

# The input, its gradient, the output, the upstream gradient, and room for the kernel's own.
_COPIES = 5
_WINDOW = FEW_ROWS // 3


def repeated(few: Tensor, height: int) -> Tensor:
    """Reproducers quote this function, and the next."""
    return few.repeat(height // len(few), *[1] * (few.ndim - 1))


def only_at(few: Tensor, height: int, rows: list[int]) -> Tensor:
    return few.new_zeros([height, *few.shape[1:]]).index_copy_(0, torch.tensor(rows, device=few.device), few)


class Tall:
    """A huge case as its few rows. `long` names the tensors that have a row for each."""

    def __init__(self, space: Space, case: Case) -> None:
        name, self.height = case.point.dimensions[0]
        self.few = space.sample(case.point.resized({name: FEW_ROWS}))
        more = space.sample(case.point.resized({name: 2 * FEW_ROWS})).tensors
        self.long = [each for each, value in self.few.tensors.items() if value.shape != more[each].shape]
        self.has_rows = (
            all(more[each].shape == (2 * FEW_ROWS, *self.few.tensors[each].shape[1:]) for each in self.long)
            and not space.outline.arguments.sizes[name].is_bound
        )
        width = max((self.few.tensors[each][0].numel() for each in self.long), default=1)
        overflow = (1 << ((self.height * width).bit_length() - 1)) // width
        middle = min(-(-overflow // FEW_ROWS) * FEW_ROWS, self.height - FEW_ROWS)
        starts = (0, middle + _WINDOW, self.height - _WINDOW)
        self.rows = [start + step for start in starts for step in range(_WINDOW)]

    def needed_bytes(self) -> int:
        return _COPIES * sum(self.few.tensors[name][0].nbytes * self.height for name in self.long)


def _is_row_wise(space: Space, tall: Tall, expectation: Expectation) -> bool:
    """Whether each row of the output depends on that row of the inputs alone."""
    part = replace(tall.few)
    part.tensors = {name: value[_WINDOW:] if name in tall.long else value for name, value in tall.few.tensors.items()}
    try:
        values = expectation.forward_of(Trial(space, "reference", Script(part, with_backward=False)))
    except Exception:
        return False
    return all(
        expectation.own[name].shape == (FEW_ROWS, *value.shape[1:])
        and len(value) == FEW_ROWS - _WINDOW
        and (value.double() - expectation.own[name][_WINDOW:].double()).norm() <= 0.02 * value.double().norm()
        for name, value in values.items()
    )


def _free_bytes(device: str) -> int:
    if device == "cuda":
        return torch.cuda.mem_get_info()[0]
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2


def _obstacle(space: Space, case: Case, tall: Tall, expectation: Expectation) -> str:
    if space.outline.is_module or not tall.has_rows or not _is_row_wise(space, tall, expectation):
        return f"the output is not computed row by row along '{case.point.dimensions[0][0]}'; leave out reductions"
    needed, free = tall.needed_bytes(), _free_bytes(space.device)
    return f"it needs {needed >> 30} GiB, and {free >> 30} are free" if needed > free else ""


def probe_huge(prober: Prober, case: Case, with_backward: bool) -> Iterator[CaseResult]:
    space, running = prober.space, prober.announcement(case, "forward")
    yield replace(running, is_reference=True)
    tall, launches, withheld = Tall(space, case), Launches(), space.privacy.withheld(case.point)
    try:
        with Launches().watching():
            expectation = Expectation(space, Script(tall.few, with_backward=with_backward))
            obstacle = _obstacle(space, case, tall, expectation)
    except Exception as error:
        obstacle = f"the reference raised {errors.describe(error, withheld)}"
    if obstacle:
        yield replace(running, outcome="not run", detail=obstacle)
        return

    grader = Grader(prober, case, expectation, launches, Seen())
    yield running
    try:
        with launches.watching():
            call = _HugeCall(space, tall, tall.few, with_backward)
        yield grader.result(running, grader.verdicts(call.forward(expectation), expectation.forward))
        if expectation.upstream:
            flowing = {path: tuple(value.shape) for path, value in expectation.upstream.items()}
            yield (running := replace(prober.announcement(case, "backward"), flowing=flowing))
            with launches.watching():
                gradients = call.backward(expectation)
            yield grader.result(running, grader.verdicts(gradients, expectation.backward))
    except Exception as error:
        if errors.is_out_of_memory(error):
            yield replace(running, outcome="not run", detail=errors.NO_MEMORY)
        elif case.family == "wide" and errors.is_refusal(error):
            yield replace(running, outcome="refused", detail=errors.describe(error, withheld))
        else:
            crashed = replace(
                running, outcome="crashed", detail=errors.describe(error, withheld), symptom=Symptom("raised")
            )
            yield replace(crashed, traceback=errors.trace(error, withheld))


class _HugeCall:
    def __init__(self, space: Space, tall: Tall, few: Sample, with_backward: bool) -> None:
        self.tall = tall
        self.inputs = {}
        for name, value in few.tensors.items():
            value = space.to_device(name, value)
            value = repeated(value, tall.height) if name in tall.long else value
            self.inputs[name] = value.requires_grad_(with_backward and name in few.wants_grad)
        in_place = space.outline.in_place
        self.arguments = {name: value.clone() if name in in_place else value for name, value in self.inputs.items()}
        self.outputs = few.outputs_of(few.call(space.subject.candidate, self.arguments))

    def _output(self, path: str, expectation: Expectation) -> Tensor:
        """A lone output of the reference stands for the candidate's first."""
        found = self.outputs | {written_name(name): self.arguments[name] for name in expectation.written}
        return found[path] if path in found else next(iter(found.values()))

    def forward(self, expectation: Expectation) -> dict[str, Tensor]:
        return {path: self._output(path, expectation).detach()[self.tall.rows].cpu() for path in expectation.forward}

    def backward(self, expectation: Expectation) -> dict[str, Tensor]:
        tall, outputs, seeds = self.tall, [], []
        for path, few in expectation.upstream.items():
            outputs.append(self._output(path, expectation))
            seeds.append(only_at(few.to(outputs[-1]), tall.height, tall.rows))
        leaves = {name: value for name, value in self.inputs.items() if value.requires_grad}
        gradients = torch.autograd.grad(outputs, list(leaves.values()), seeds, materialize_grads=True)
        found = {
            gradient_name(name): (gradient[tall.rows] if name in tall.long else gradient).cpu()
            for name, gradient in zip(leaves, gradients, strict=True)
        }
        return {name: found[name] for name in expectation.backward}

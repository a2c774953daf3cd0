"""The candidate's speed against the reference's: warm, with a cold L2 cache, and on a GPU by device events."""

import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

from ...shared import timings
from .. import Kernel
from ..findings import Finding
from .calls import Function, named_outputs, wants_grad
from .cases import Case
from .tensors import make_values

_WARM_UP, _SAMPLES = 3, 30
_FLUSH_BYTES = 256 << 20


def _milliseconds(work: Callable[[], None], flush: Tensor | None) -> float:
    if flush is None:
        began = time.perf_counter()
        work()
        return (time.perf_counter() - began) * 1000
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    flush.zero_()
    start.record()
    work()
    end.record()
    end.synchronize()
    return start.elapsed_time(end)


def _pass(function: Function, arguments: list[Tensor], upstream: list[Tensor]) -> None:
    outputs = [output for output in named_outputs(function(*arguments)).values() if output.requires_grad]
    if outputs:
        if not upstream:  # made once, during the warm-up
            upstream += map(torch.randn_like, outputs)
        torch.autograd.grad(outputs, [given for given in arguments if given.requires_grad], upstream, allow_unused=True)


def measure(
    candidate: Function, reference: Function, kernel: Kernel, case: Case, device: str, name: str
) -> Iterator[Finding]:
    values = {
        key: value.to(device).requires_grad_(wants_grad(kernel, case, key))
        for key, value in make_values(kernel, case).items()
    }
    flush = torch.empty(_FLUSH_BYTES, dtype=torch.uint8, device=device) if device == "cuda" else None
    functions = {"candidate": candidate, "reference": reference}
    samples: dict[str, list[float]] = {role: [] for role in functions}
    upstream: dict[str, list[Tensor]] = {role: [] for role in functions}
    yardsticks = []
    for _ in range(_WARM_UP + _SAMPLES):
        yardsticks.append(timings.yardstick())
        for role, function in functions.items():  # in turns, so that drift hits both alike
            arguments = [value.clone() for value in values.values()]
            samples[role].append(_milliseconds(partial(_pass, function, arguments, upstream[role]), flush))
    medians = {role: statistics.median(taken[_WARM_UP:]) for role, taken in samples.items()}
    for role, median in medians.items():
        timings.report(f"{name}.{role}_ms", median, samples[role][_WARM_UP:], yardsticks, device)
    yield Finding(
        "timed", "passed", f"{medians['candidate']:.3g} ms against {medians['reference']:.3g} ms at {case.name}"
    )

"""Inputs of more than 2**31 elements, where 32-bit offsets overflow.

Float64 would not fit, so a few rows stand for the rest: the first, those around the overflow and the
last. The upstream gradient is zero elsewhere, which makes sums over rows those of the few as well.
"""

import os
from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from .. import Kernel
from ..findings import Finding, from_error
from .calls import Call, Expectations, Function, expect, named_outputs, wants_grad
from .cases import Case
from .judge import judge_all
from .tensors import make_values

_WINDOW = 6
# The input, its gradient, the output, the upstream gradient, and room for the kernel's own.
_COPIES = 5


def _is_row_wise(
    reference: Function, kernel: Kernel, few: Case, rows: str, expected: Expectations, device: str
) -> bool:
    """Whether each row of the output depends on that row of the inputs alone."""
    if any(rows in given.shape[1:] or given.below == rows for given in kernel.inputs.values()):
        return False
    values = make_values(kernel, few)
    part = {n: value[_WINDOW:] if kernel.inputs[n].shape[:1] == [rows] else value for n, value in values.items()}
    wide = {name: value.double() if value.is_floating_point() else value for name, value in part.items()}
    return all(
        expected.forward[name].truth.shape[:1] == (3 * _WINDOW,)
        and torch.allclose(result.double(), expected.forward[name].truth[_WINDOW:], rtol=1e-4, atol=1e-6)
        for name, result in Call(reference, kernel, few, wide, device, laid_out=False).results.items()
    )


def probe_huge(candidate: Function, reference: Function, kernel: Kernel, case: Case, device: str) -> Iterator[Finding]:
    rows = next(iter(case.sizes))
    few = replace(case, sizes={**case.sizes, rows: 3 * _WINDOW})
    values = make_values(kernel, few)
    expected = expect(reference, kernel, few, values, device)
    if not _is_row_wise(reference, kernel, few, rows, expected, device):
        yield Finding(
            "forward", "not run", f"the output is not computed row by row along '{rows}'; leave out reductions"
        )
        return
    total = case.sizes[rows]
    long = [name for name, given in kernel.inputs.items() if given.shape[:1] == [rows]]
    needed = _COPIES * sum(values[name][0].nbytes * total for name in long)
    free = (
        torch.cuda.mem_get_info()[0]
        if device == "cuda"
        else os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
    )
    if needed > free:
        yield Finding("forward", "not run", f"it needs {needed >> 30} GiB, and {free >> 30} are free")
        return
    overflow = (1 << (case.elements(kernel).bit_length() - 1)) // (case.elements(kernel) // total)
    starts = (0, max(_WINDOW, min(overflow - _WINDOW // 2, total - 2 * _WINDOW)), total - _WINDOW)

    def spread(small: Tensor, filler: Tensor) -> Tensor:
        whole = filler.to(device).expand(total, *small.shape[1:]).contiguous()
        for start, window in zip(starts, small.split(_WINDOW), strict=True):
            whole[start : start + _WINDOW] = window
        return whole

    def sample(whole: Tensor) -> Tensor:
        return torch.cat([whole[start : start + _WINDOW].detach().cpu() for start in starts])

    inputs = {
        name: (spread(value, value[1]) if name in long else value.to(device)).requires_grad_(
            wants_grad(kernel, case, name)
        )
        for name, value in values.items()
    }
    aspect = "forward"
    try:
        arguments = {name: value.clone() if name in kernel.in_place else value for name, value in inputs.items()}
        result = candidate(*arguments.values())
        outputs = named_outputs([arguments[n] for n in kernel.in_place if n in arguments] if result is None else result)
        yield judge_all(aspect, {name: sample(output) for name, output in outputs.items()}, expected.forward)
        if expected.backward:
            yield Finding(aspect := "backward", "running")
            seeds = [spread(small, torch.zeros_like(small[0])) for small in expected.upstream.values()]
            leaves = {name: value for name, value in inputs.items() if value.requires_grad}
            flowing = [outputs[name] for name in expected.upstream]
            grads = torch.autograd.grad(
                flowing, list(leaves.values()), seeds, allow_unused=True, materialize_grads=True
            )
            found = {f"grad of {n}": sample(g) if n in long else g.cpu() for n, g in zip(leaves, grads, strict=True)}
            yield judge_all(aspect, found, expected.backward)
    except torch.OutOfMemoryError:
        yield Finding(aspect, "not run", "the device ran out of memory")
    except Exception as error:
        yield from_error(aspect, error, may_refuse=case.family == "wide")

"""A case's values, and their place in memory."""

import math
import zlib
from dataclasses import dataclass

import torch
from torch import Tensor

from .. import Kernel
from .cases import LAYOUTS, Case

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_GUARD_ELEMENTS = 256


def generator(case: Case, purpose: str) -> torch.Generator:
    return torch.Generator().manual_seed(zlib.crc32(f"{case.seed} {case.family} {case.sizes} {purpose}".encode()))


def make_values(kernel: Kernel, case: Case) -> dict[str, Tensor]:
    """On the CPU, so that every device sees the same numbers."""
    values = {}
    for name, given in kernel.inputs.items():
        shape, source = case.shape(given.shape), generator(case, name)
        if given.below:
            values[name] = torch.randint(case.size_of(given.below), shape, generator=source)
            values[name].view(-1)[0], values[name].view(-1)[-1] = 0, case.size_of(given.below) - 1
            continue
        value = torch.randn(shape, generator=source)
        if given.range:
            value.uniform_(given.range[0], given.range[1], generator=source)
        elif 1 in case.sizes.values():  # a lone value near 0 makes any normalisation ill-conditioned
            value += 0.5 * value.sign()
        elif case.family == "shifted":
            value += case.amount
        elif case.family in ("tiny", "huge") and case.target == name:
            value *= case.amount
        if case.family == "zeros" and case.target == name and shape:
            value[::3] = 0
        values[name] = value.to(DTYPES[given.dtype or case.dtype])
    return values


@dataclass(frozen=True)
class Placement:
    """A tensor as a view into a buffer of NaN, where a stray read spoils the result and a stray write is seen."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int

    @staticmethod
    def of(value: Tensor, case: Case | None, name: str) -> "Placement":
        layout = case.family if case and case.family in LAYOUTS and case.target in ("", name) else ""
        order, step, gap = list(range(value.ndim)), 1, 0
        if layout == "transposed":
            order[-2:] = reversed(order[-2:])
        if case and layout == "sliced":  # part of each row of a wider tensor, or every other column
            step, gap = int(case.amount), 16 if case.amount == 1 else 0
        strides = [0] * value.ndim
        for dimension in reversed(order):
            strides[dimension] = 0 if layout == "expanded" else step
            step, gap = step * value.shape[dimension] + gap, 0
        return Placement(tuple(value.shape), tuple(strides), 1 if layout == "offset" else 0)

    def view(self, buffer: Tensor) -> Tensor:
        return buffer.as_strided(self.shape, self.strides, self.offset)

    def buffer(self, value: Tensor, device: str) -> Tensor:
        extent = 1 + sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))
        length = self.offset + max(extent, value.numel()) + _GUARD_ELEMENTS
        buffer = torch.full([length], math.nan if value.is_floating_point() else 0, dtype=value.dtype)
        if any(self.strides):
            self.view(buffer).copy_(value)
        else:
            buffer[self.offset] = value.flatten()[0]
        return buffer.to(device)

    def change(self, before: Tensor, after: Tensor, may_change: bool) -> str:
        """What a call did to the buffer that it should not have."""
        before, after = before.detach().cpu(), after.detach().cpu()
        differs = (before != after) & ~(before.isnan() & after.isnan())
        inside = int(self.view(differs).sum())
        self.view(differs).fill_(False)
        if differs.any():
            return f"{int(differs.sum())} elements outside it were overwritten"
        return f"{inside} of its {math.prod(self.shape)} elements were changed" if inside and not may_change else ""

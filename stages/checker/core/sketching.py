"""Taking the sketch of a tensor, by which two runs' numbers are compared."""

import ctypes
import math
from collections.abc import Iterable
from functools import cache

import torch
from torch import Tensor

from jobrunner.base import sketches
from jobrunner.base.sketches import Sketch

# Projections cost time for each element, so a larger tensor is sampled evenly. Its digest still covers all of it.
_MOST_PROJECTED = 1 << 15


def _bytes(tensor: Tensor) -> bytes:
    dense = tensor.detach().cpu().contiguous()
    return ctypes.string_at(dense.data_ptr(), dense.nbytes)


@cache
def _signs_of_each_byte() -> Tensor:
    """A set bit adds its element, and the lowest bit comes first."""
    return ((torch.arange(256)[:, None] >> torch.arange(8)) & 1).double() * 2 - 1


def digest_of(tensors: Iterable[Tensor], *others: object) -> str:
    """Of all that a case was given. The `others` must have a steady repr."""
    return sketches.short_digest(*map(_bytes, tensors), repr(others).encode())


def sketch(case: str, name: str, tensor: Tensor, inputs: str, rounding: float, *, headline: bool = False) -> Sketch:
    """The tensor must not be empty. A `headline` sketch is large enough to say how big a change is."""
    projections = sketches.MANY if headline else sketches.FEW
    values = tensor.detach().cpu().double().flatten()
    nonfinite = 0 if math.isfinite(values.sum()) else int((~values.isfinite()).sum())
    stride = (len(values) // _MOST_PROJECTED) | 1  # odd, so that it does not keep to a few columns
    values = values[::stride].nan_to_num(0.0, 0.0, 0.0)

    bits = bytearray(sketches.sign_bits(case, name, len(values), projections))
    rows = torch.frombuffer(bits, dtype=torch.uint8).view(projections, -1)
    signs = _signs_of_each_byte().index_select(0, rows.flatten().int()).view(projections, -1)[:, : len(values)]
    digest = sketches.short_digest(_bytes(tensor))
    return Sketch(
        case, name, inputs, digest, float(values.norm()), tuple((signs @ values).tolist()), rounding, nonfinite
    )

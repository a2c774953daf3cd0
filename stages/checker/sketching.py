"""Taking the sketch of a tensor, by which two runs' numbers are compared."""

import ctypes
from collections.abc import Iterable

import torch
from torch import Tensor

from jobrunner.base import sketches
from jobrunner.base.sketches import Sketch

# Projections cost time for each element, so a larger tensor is sampled evenly. Its digest still covers all of it.
_MOST_PROJECTED = 1 << 15


def _bytes(tensor: Tensor) -> bytes:
    dense = tensor.detach().cpu().contiguous()
    return ctypes.string_at(dense.data_ptr(), dense.nbytes)


def digest_of(tensors: Iterable[Tensor], *others: object) -> str:
    """Of all that a case was given. The `others` must have a steady repr."""
    return sketches.short_digest(*map(_bytes, tensors), repr(others).encode())


def sketch(case: str, name: str, tensor: Tensor, inputs: str, rounding: float, *, headline: bool = False) -> Sketch:
    """The tensor must not be empty. A `headline` sketch is large enough to say how big a change is."""
    projections = sketches.MANY if headline else sketches.FEW
    values = tensor.detach().cpu().double().flatten()
    nonfinite = int((~values.isfinite()).sum())
    stride = (len(values) // _MOST_PROJECTED) | 1  # odd, so that it does not keep to a few columns
    values = values[::stride].nan_to_num(0.0, 0.0, 0.0)

    bits = bytearray(sketches.sign_bits(case, name, len(values), projections))
    rows = torch.frombuffer(bits, dtype=torch.uint8).view(projections, -1)
    is_added = (rows[:, :, None] >> torch.arange(8, dtype=torch.uint8)) & 1
    signs = is_added.flatten(1)[:, : len(values)].double() * 2 - 1
    digest = sketches.short_digest(_bytes(tensor))
    return Sketch(
        case, name, inputs, digest, float(values.norm()), tuple((signs @ values).tolist()), rounding, nonfinite
    )

"""Small summaries of tensors, from which two results files can tell how far the numbers moved. Standard library only.

A projection is the sum of a tensor's elements, each with a random sign. With the same signs on both sides, the mean
square of the differences of K projections estimates the squared distance between the two tensors. The distance itself
is then known to about 1 / sqrt(2 K) of its size, however large the tensors are.
"""

import base64
import hashlib
import json
import math
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

FEW = 4  # enough projections to see a change, and its order of magnitude
MANY = 128  # enough to give its size within a fifth, 998 times in 1,000

State = Literal["identical", "within rounding", "changed", "not comparable"]

_FORMAT = "1:"
_UNPACKED_BYTES = 64 << 20
# Stored values are whole multiples of a step, which is this share of `rounding`, and within these shares of the norm.
_STEP_SHARE = 1 / 16
_FINEST_STEP = 1e-12
_COARSEST_STEP = 1e-3
_FALSE_ALARM = 1e-7  # the chance that one tensor which only rounding has moved is called changed


@dataclass(frozen=True)
class Sketch:
    """One tensor of one case.

    `inputs` is a digest of all that the case was given, and `digest` one of the tensor's bytes. `norm` and
    `projections` are taken in float64, with the `nonfinite` elements as zeros. `rounding` is the largest error,
    as a share of the norm, that rounding alone explains; for integers it is 0.
    """

    case: str
    tensor: str
    inputs: str
    digest: str
    norm: float
    projections: tuple[float, ...]
    rounding: float
    nonfinite: int = 0


@dataclass(frozen=True)
class Movement:
    """`size` is the distance as a share of the earlier norm, from this many `projections`. It may be infinite."""

    state: State
    size: float = 0.0
    projections: int = 0


def short_digest(*parts: bytes) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(len(part).to_bytes(8, "little"))
        digest.update(part)
    return digest.hexdigest()[:8]


def sign_bits(case: str, tensor: str, elements: int, projections: int) -> bytes:
    """A row of ceil(elements / 8) bytes for each projection. Element i is added if bit i % 8 of byte i // 8 is set.

    They depend on no library's generator, and differ from tensor to tensor, so that estimates can be pooled.
    """
    return hashlib.shake_128(f"{case}\0{tensor}".encode()).digest(projections * math.ceil(elements / 8))


def pack(sketches: Iterable[Sketch]) -> str:
    """Column by column, because like values compress better side by side."""
    columns = list(zip(*map(_as_row, sketches), strict=True))
    text = json.dumps(columns, separators=(",", ":"))
    return _FORMAT + base64.b64encode(zlib.compress(text.encode(), 9)).decode()


def unpack(packed: str) -> list[Sketch]:
    """Raises ValueError if the text is damaged, or of a later format."""
    if not packed.startswith(_FORMAT):
        raise ValueError("the sketches are in a format that this jobrunner does not know")
    try:
        compressed = base64.b64decode(packed.removeprefix(_FORMAT))
        columns = json.loads(zlib.decompressobj().decompress(compressed, _UNPACKED_BYTES))
        return [_from_row(*row) for row in zip(*columns, strict=True)]
    except (zlib.error, TypeError, ValueError, OverflowError, RecursionError) as error:
        raise ValueError(f"the sketches are damaged: {error}") from None


def _as_row(sketch: Sketch) -> tuple[Any, ...]:
    names = (sketch.case, sketch.tensor, sketch.inputs, sketch.digest)
    rounding = float(f"{sketch.rounding:.2g}")
    if not all(map(math.isfinite, (sketch.norm, *sketch.projections))):
        return (*names, rounding, max(1, sketch.nonfinite), 0, 0, [])
    exponent = _step_exponent(sketch)
    norm, *projections = (round(math.ldexp(value, -exponent)) for value in (sketch.norm, *sketch.projections))
    return (*names, rounding, sketch.nonfinite, exponent, norm, projections)


def _from_row(
    case: str,
    tensor: str,
    inputs: str,
    digest: str,
    rounding: float,
    nonfinite: int,
    exponent: int,
    norm: int,
    projections: list[int],
) -> Sketch:
    return Sketch(
        str(case),
        str(tensor),
        str(inputs),
        str(digest),
        norm=math.ldexp(norm, exponent),
        projections=tuple(math.ldexp(value, exponent) for value in projections),
        rounding=float(rounding),
        nonfinite=int(nonfinite),
    )


def _step_exponent(sketch: Sketch) -> int:
    _, exponent_above = math.frexp(sketch.norm * _relative_step(sketch))
    return exponent_above - 1


def _relative_step(sketch: Sketch) -> float:
    return max(_FINEST_STEP, min(_COARSEST_STEP, sketch.rounding * _STEP_SHARE))


def compare(before: Sketch, after: Sketch) -> Movement:
    """Of the same tensor in two runs. If one has more projections, its first ones are used."""
    if before.inputs != after.inputs:
        return Movement("not comparable")
    if before.digest == after.digest:
        return Movement("identical")
    if before.nonfinite != after.nonfinite:
        return Movement("changed", math.inf)
    differences = [new - old for old, new in zip(before.projections, after.projections, strict=False)]
    if not differences:
        return Movement("not comparable")

    estimate = math.hypot(*differences) / math.sqrt(len(differences))
    # The distance is certainly between the difference of the norms and their sum.
    least, most = abs(after.norm - before.norm), after.norm + before.norm
    distance = min(most, max(least, estimate))
    allowed = math.hypot(_explained(before), _explained(after))
    is_changed = least > allowed or estimate > allowed * _overestimate(len(differences))
    return Movement("changed" if is_changed else "within rounding", _share(distance, before.norm), len(differences))


def _share(distance: float, norm: float) -> float:
    if norm == 0:
        return math.inf if distance else 0.0
    return distance / norm


def _explained(sketch: Sketch) -> float:
    """The distance that rounding explains, that of the stored values included."""
    return sketch.norm * (sketch.rounding + _relative_step(sketch)) if sketch.norm else 0.0


def _overestimate(projections: int) -> float:
    """How many times too large an estimate is, at the false-alarm rate: Laurent and Massart's chi-square bound."""
    surprise = -math.log(_FALSE_ALARM) / projections
    return math.sqrt(1 + 2 * math.sqrt(surprise) + 2 * surprise)


def pooled_size(movements: Iterable[Movement]) -> Movement:
    """The root mean square of several finite changes. It is as exact as one estimate from all their projections
    when the changes are alike, and is led by the largest when they are not."""
    finite = [movement for movement in movements if math.isfinite(movement.size)]
    projections = sum(movement.projections for movement in finite)
    if not projections:
        return Movement("changed", math.inf)
    weighted = (movement.size * math.sqrt(movement.projections / projections) for movement in finite)
    return Movement("changed", math.hypot(*weighted), projections)

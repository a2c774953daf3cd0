"""One fault from what several investigations found of it, as when a scan checks four calls of one function. Pure."""

from collections.abc import Sequence
from dataclasses import replace

from ..core.results import Fault


def merged(parts: Sequence[Fault]) -> Fault:
    """It is told in the words of a part that ordinary code meets, and of those in one that has a reproducer."""
    telling = min(parts, key=lambda part: (part.reach == "rare", part.reproducer is None))
    return replace(
        telling,
        checks=sorted({check for part in parts for check in part.checks}),
        axes=list(dict.fromkeys(axis for part in parts for axis in part.axes)),
        patterns=sorted({pattern for part in parts for pattern in part.patterns}),
    )

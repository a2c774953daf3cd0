"""Whether an arm's loss is no worse than the reference's, or better, given how much seeds differ. Pure."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

ONE_SEED_BAND = 0.05
BAND_DEVIATIONS = 3
# Student's t for a one-sided 95 % bound, from 2 seeds on. The last is a little too wide for more than 12.
_STUDENT = (6.314, 2.920, 2.353, 2.132, 2.015, 1.943, 1.895, 1.860, 1.833, 1.812, 1.796)
# With one seed, a gain of this many bands is taken for more than chance.
_PLAIN_GAIN = 4


class Ruling(NamedTuple):
    #: None if the seeds leave it open.
    holds: bool | None
    detail: str


def _with_one_seed(expect: str, gap: float, band: float) -> Ruling:
    """No spread is known, so only a plain case is decided."""
    holds_below, fails_above = (band / 2, band) if expect == "no_worse" else (-_PLAIN_GAIN * band, -band / 2)
    detail = f"{gap:+.4f} with one seed, where it holds below {holds_below:+.3g} and fails above {fails_above:+.3g}"
    return Ruling(True if gap < holds_below else False if gap > fails_above else None, detail)


def _limit(expect: str, reference: Sequence[float], band: float | None) -> float:
    """Never from the candidate, whose own noise would excuse it. Nor may a noisy reference excuse a large loss."""
    spread = statistics.stdev(reference)
    if expect == "no_worse":
        return band or min(BAND_DEVIATIONS * spread, ONE_SEED_BAND)
    return -(band or spread)


def rule(expect: str, losses: Sequence[float], reference: Sequence[float], band: float | None) -> Ruling:
    """The losses are paired by seed. It is decided only if the whole interval of the mean gap is on one side."""
    gaps = [ours - theirs for ours, theirs in zip(losses, reference, strict=True)]
    if len(gaps) == 1:
        return _with_one_seed(expect, gaps[0], band or ONE_SEED_BAND)
    gap, limit = statistics.mean(gaps), _limit(expect, reference, band)
    student = _STUDENT[min(len(gaps) - 2, len(_STUDENT) - 1)]
    error = student * statistics.stdev(gaps) / math.sqrt(len(gaps))
    detail = f"{gap:+.4f} ± {error:.4f} over {len(gaps)} seeds, where the limit is {limit:+.3g}"
    if gap + error < limit or (expect == "no_worse" and gap + error == limit):
        return Ruling(True, detail)
    return Ruling(False if gap - error >= limit else None, detail)

"""The Mann-Whitney test, which asks nothing of a distribution's shape: timings have long tails."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence


def chance_of_exceeding(larger: Sequence[float], smaller: Sequence[float]) -> float:
    """The one-sided p-value that `larger` tends to lie above `smaller`: normal, corrected for ties and continuity."""
    ordered = sorted(smaller)
    wins = sum(bisect_left(ordered, value) + bisect_right(ordered, value) for value in larger) / 2
    pairs, total = len(larger) * len(smaller), len(larger) + len(smaller)
    ties = sum(size**3 - size for size in Counter([*larger, *smaller]).values())
    variance = pairs / 12 * (total + 1 - ties / (total * (total - 1)))
    if variance <= 0:
        return 1.0
    return math.erfc((wins - pairs / 2 - 0.5) / math.sqrt(2 * variance)) / 2

"""Halving a history, merges included. Pure."""

from collections.abc import Callable, Mapping, Sequence
from graphlib import TopologicalSorter
from typing import Literal

Verdict = Literal["good", "bad", "skip"]


def suspects(parents: Mapping[str, Sequence[str]], bad: str, judge: Callable[[str, int], Verdict]) -> list[str]:
    """The first bad revision, last in the list, after any skipped ones that could be it instead.

    `parents` has every revision that `bad` holds and the good one lacks. `judge` is also told how many are suspect.
    """
    order = [revision for revision in TopologicalSorter(parents).static_order() if revision in parents]
    bit = {revision: 1 << index for index, revision in enumerate(order)}
    holds: dict[str, int] = {}  # each revision and its ancestors, as a set of bits
    for revision in order:
        holds[revision] = bit[revision]
        for parent in parents[revision]:
            holds[revision] |= holds.get(parent, 0)

    left, judged = holds[bad], {bad}
    while untried := [revision for revision in order if bit[revision] & left and revision not in judged]:
        amount = left.bit_count()
        # The revision that holds nearest to half of the suspects.
        _, middle = min((abs(2 * (holds[revision] & left).bit_count() - amount), revision) for revision in untried)
        judged.add(middle)
        verdict = judge(middle, amount)
        if verdict == "bad":
            left &= holds[middle]
        elif verdict == "good":
            left &= ~holds[middle]
    return [revision for revision in order if bit[revision] & left]

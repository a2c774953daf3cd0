"""How soon an arm reaches a given held-out loss. Pure."""

import statistics
from collections.abc import Sequence
from itertools import pairwise

from .history import History, Score


def mean_scores(runs: Sequence[History]) -> list[Score]:
    """Over the seeds, at each step at which the held-out loss was taken."""
    at_each_step = zip(*(run.scores for run in runs), strict=True)
    return [Score(*map(statistics.mean, zip(*scores, strict=True))) for scores in at_each_step]


def reached(scores: Sequence[Score], loss: float) -> Score | None:
    """Where the loss falls to this and stays there, on a straight line between two scores."""
    if scores[-1].loss > loss:
        return None
    for before, after in reversed(list(pairwise(scores))):
        if before.loss > loss:
            share = (before.loss - loss) / (before.loss - after.loss)
            return Score(*(start + share * (end - start) for start, end in zip(before, after, strict=True)))
    return None  # it began there, so there was nothing to reach

"""Two or more runs in order: their names, and which pairs of them are compared."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path

from ..records.results import Results
from .model import Comparison, Run
from .stages import compare

_SHORT_COMMIT = 10


@dataclass(frozen=True)
class Series:
    """`steps` holds the third and later runs against the one before: a fault may be fixed, and then come back."""

    against_base: list[Comparison]
    steps: list[Comparison]

    @property
    def runs(self) -> list[Run]:
        return [self.against_base[0].base, *(comparison.new for comparison in self.against_base)]

    @property
    def neighbours(self) -> list[Comparison]:
        """Every later run against the one before it."""
        return [self.against_base[0], *self.steps]

    @property
    def comparisons(self) -> list[Comparison]:
        return [*self.neighbours, *self.against_base[1:]]

    @property
    def regressed(self) -> bool:
        return any(comparison.regressed for comparison in self.comparisons)

    @property
    def drifted(self) -> bool:
        return any(comparison.drifted for comparison in self.comparisons)

    @property
    def passes(self) -> bool:
        return all(comparison.passes for comparison in self.comparisons)


def compare_all(runs: Sequence[Run], *, fail_on_change: bool = False) -> Series:
    base, *later = runs
    compared = partial(compare, fail_on_change=fail_on_change)
    return Series([compared(base, new) for new in later], [compared(*pair) for pair in pairwise(later)])


def labelled(every: Sequence[Results], paths: Sequence[Path]) -> list[Run]:
    """Named by version. Runs that share one are told apart by commit, else by folder, else by position."""
    commits = [(results.sha or "")[:_SHORT_COMMIT] for results in every]
    places = [path.absolute().parent.name if path.name == "results.json" else path.name for path in paths]
    versions = [results.upstream.version if results.upstream else None for results in every]
    names = [version or commit or place for version, commit, place in zip(versions, commits, places, strict=True)]
    positions = [f"run {number}" for number in range(1, len(every) + 1)]

    labels = list(names)
    for name, amount in Counter(names).items():
        if amount == 1:
            continue
        sharing = [index for index, other in enumerate(names) if other == name]
        marks = next(
            marks
            for marks in (commits, places, list(map(str, paths)), positions)
            if len({marks[index] for index in sharing} - {""}) == amount
        )
        for index in sharing:
            labels[index] = f"{name} ({marks[index]})"
    return list(map(Run, labels, every))

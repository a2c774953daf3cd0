"""A seeded sample of each subject's mutants that really differ, and of its rewrites that really do not."""

import hashlib
import json
import random
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path

from . import forks, labels, trials
from .edits import edits_of, shuffled
from .labels import CRASHES, DIFFERS, SAME, Label
from .mutations import MUTATIONS
from .rewrites import rewritten
from .subjects import REWRITE, Subject, Version

# Fewer where a run of the checker costs more.
MUTANTS = {"torch": 20, "triton": 12, "optimizer": 8}
REWRITES = {"torch": 2, "triton": 1, "optimizer": 2}
#: Of each subject, since a mutant that crashes on every call proves little.
MOST_CRASHING = 1
_REWRITES_TRIED = 20
_LIMIT_SECONDS = 120


@dataclass
class Sample:
    versions: list[Version] = field(default_factory=list)
    labels: dict[Version, Label] = field(default_factory=dict)  # also of those that were passed over


class Labeller:
    """Keeps labels in a file, by the source of the version, of its original, and of the rule."""

    def __init__(self, subject: Subject, out: Path) -> None:
        self._subject, self._sources = subject, out / "sources"
        rule = "".join(Path(str(module.__file__)).read_text() for module in (labels, trials))
        digest = hashlib.sha256((subject.source + rule).encode()).hexdigest()[:10]
        self._path = out / "labels" / f"{subject.name}_{digest}.json"
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._known = json.loads(self._path.read_text()) if self._path.exists() else {}

    @cached_property
    def _expectations(self) -> list[labels.Expectation]:
        return labels.expectations_of(self._subject.original.load(self._sources), self._subject.kind)

    def label(self, version: Version) -> Label:
        if version.name not in self._known:
            expected = self._expectations
            ending = forks.one(lambda: labels.label_of(version.load(self._sources).candidate, expected), _LIMIT_SECONDS)
            self._known[version.name] = asdict(ending.value or Label(CRASHES, ending.problem))
            self._path.write_text(json.dumps(self._known, indent=1))
        return Label(**self._known[version.name])


def mutants_of(subject: Subject, seed: int) -> Iterator[Version]:
    seen = {subject.source}
    for edit in shuffled(edits_of(subject.source, MUTATIONS), random.Random(f"{subject.name} {seed}")):
        if (source := edit.source()) not in seen:
            seen.add(source)
            yield Version(subject, source, edit.operator)


def rewrites_of(subject: Subject, seed: int) -> Iterator[Version]:
    rng = random.Random(f"{subject.name} {seed}")
    for _ in range(_REWRITES_TRIED):
        yield Version(subject, rewritten(subject.source, subject.kind, rng), REWRITE)


def sample_of(subject: Subject, out: Path, seed: int) -> Sample:
    labeller, found = Labeller(subject, out), {}

    def first(count: int, versions: Iterator[Version], room: dict[str, int]) -> list[Version]:
        """`room` says how many may have each verdict."""
        taken = []
        for version in versions:
            label = found[version] = labeller.label(version)
            if room.get(label.verdict) and version not in taken:
                room[label.verdict] -= 1
                taken.append(version)
            if len(taken) == count:
                break
        return taken

    mutants, rewrites = MUTANTS[subject.kind], REWRITES[subject.kind]
    versions = [
        subject.original,
        *first(mutants, mutants_of(subject, seed), {DIFFERS: mutants, CRASHES: MOST_CRASHING}),
        *first(rewrites, rewrites_of(subject, seed), {SAME: rewrites}),
    ]
    return Sample(versions, found)

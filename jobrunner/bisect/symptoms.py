"""What is wrong at the bad revision, and whether another revision shows it. Pure."""

from collections.abc import Collection, Sequence

from ..base import patterns
from ..compare import Change, Comparison, Run, compare, outcomes
from ..compare.model import ABSENT
from ..compare.stages import ran, reached_its_end
from ..records.results import Record, Results
from .search import Verdict

_SHOWS_NOTHING = (ABSENT, "skipped", "xfailed", "unjudged", "blocked")


def find(
    good: Results, bad: Results, stages: Collection[str], pattern: str | None, *, prefer_numbers: bool = False
) -> list[Change]:
    """What regressed, or else the numbers that changed. With a `pattern`, only what it names."""
    comparison = compare(Run("good", good), Run("bad", bad))
    found = [change for change in comparison.changes if change.stage in stages and _is_named(change, pattern)]
    numbers = [change for change in found if change.kind == "numbers"]
    regressions = [
        change
        for change in found
        if change.effect == "regression" and change.kind != "claim" and change.after != "blocked"
    ]
    if numbers and (prefer_numbers or not regressions):
        return numbers
    broken_stages = [change for change in regressions if change.kind == "stage"]
    failures = [change for change in regressions if change.after not in _SHOWS_NOTHING]
    # A test may be renamed anywhere between the ends, so it is followed by the name that it has at the good one.
    good_names = _good_names(comparison)
    return [
        symptom._replace(name=good_names.get((symptom.stage, symptom.name), symptom.name))
        for symptom in broken_stages or failures or regressions
    ]


def judge(good: Results, other: Results, symptoms: Sequence[Change]) -> tuple[Verdict, str]:
    """One symptom makes it bad. It is good only if it could have shown each of them."""
    revision = _Revision(compare(Run("good", good), Run("other", other)))
    verdicts = [revision.judge(symptom) for symptom in symptoms]
    for wanted in ("bad", "skip"):
        for verdict, why in verdicts:
            if verdict == wanted:
                return verdict, why
    return "good", ""


class _Revision:
    """One revision, as it compares with the good one."""

    def __init__(self, comparison: Comparison) -> None:
        self.comparison = comparison
        self.stages = comparison.new.results.stages
        self.reported = {stage: _reported(record) for stage, record in self.stages.items()}
        self.good_names = _good_names(comparison)
        for (stage, _), name in self.good_names.items():
            self.reported[stage].add(name)
        self.changes = {
            (change.stage, change.kind, self.good_names.get((change.stage, change.name), change.name)): change
            for change in comparison.changes
        }

    def judge(self, symptom: Change) -> tuple[Verdict, str]:
        record = self.stages[symptom.stage]
        not_reached = f"{symptom.stage} {record.status}: {record.reason}"
        if symptom.kind == "numbers":
            return self._judge_numbers(symptom) if ran(record) else ("skip", not_reached)
        if symptom.kind == "fault":
            return self._judge_fault(symptom) if reached_its_end(record) else ("skip", not_reached)

        change = self.changes.get((symptom.stage, symptom.kind, symptom.name))
        name = f"{symptom.kind} {symptom.name}"
        if change and change.effect == "regression":
            if change.after not in _SHOWS_NOTHING or change.after == symptom.after:
                return "bad", f"{name}: {change.before} → {change.after}"
            return "skip", f"{name} is {change.after}" if ran(record) else not_reached
        if change and change.effect == "not compared":
            return "skip", f"{name}: {change.detail}"
        was_reached = symptom.kind == "stage" or symptom.name in self.reported[symptom.stage] or reached_its_end(record)
        return ("good", "") if ran(record) and was_reached else ("skip", not_reached)

    def _judge_numbers(self, symptom: Change) -> tuple[Verdict, str]:
        name = f"the numbers of {symptom.name}"
        if change := self.changes.get((symptom.stage, "numbers", symptom.name)):
            return "bad", f"{name} {change.after}"
        for drift in self.comparison.drifts:
            if (drift.stage, drift.subject) == (symptom.stage, symptom.name) and drift.state != "not comparable":
                # A stage that was cut short may have stopped before the cases that change.
                is_partial = "not comparable" in drift.cases and not reached_its_end(self.stages[symptom.stage])
                if not is_partial:
                    return "good", ""
        return "skip", f"{name} could not be compared"

    def _judge_fault(self, symptom: Change) -> tuple[Verdict, str]:
        """Its title holds measured figures, so any new fault among the stage's failing checks stands for it."""
        for change in self.comparison.changes:
            if (change.stage, change.kind) == (symptom.stage, "fault"):
                return "bad", f"a new fault: {change.name}"
        return "good", ""


def _is_named(change: Change, pattern: str | None) -> bool:
    return pattern is None or (change.kind != "stage" and patterns.matches(change.name, pattern))


def _good_names(comparison: Comparison) -> dict[tuple[str, str], str]:
    return {(rename.stage, rename.after): rename.before for rename in comparison.renames}


def _reported(record: Record) -> set[str]:
    return {*record.checks, *record.metrics, *outcomes.tests(record).states}

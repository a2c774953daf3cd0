"""What is wrong at the bad revision, and whether another revision shows it. Pure."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ..base import patterns
from ..base.text import one_line
from ..compare import Change, Comparison, Run, compare, outcomes
from ..compare.cases import paired
from ..compare.drift import amount
from ..compare.model import ABSENT, FAILING_EFFECTS, Case
from ..compare.reach import judged_less, ran, reached_its_end
from ..records.results import Record, Results
from .search import Verdict

_SHOWS_NOTHING = (ABSENT, "skipped", "xfailed", "unjudged", "blocked", "incomplete")


class Symptom(NamedTuple):
    """`cases` are those in which a check got worse."""

    change: Change
    cases: Sequence[Case] = ()


def find(
    good: Results, bad: Results, stages: Collection[str], pattern: str | None, *, prefer_numbers: bool = False
) -> list[Symptom]:
    """What regressed, or else the numbers that changed. With a `pattern`, only what it names."""
    comparison = compare(Run("good", good), Run("bad", bad))
    found = [change for change in comparison.changes if change.stage in stages and _is_named(change, pattern)]
    regressions = _regressions(found)
    numbers = [change for change in found if change.kind == "numbers"]
    if numbers and (prefer_numbers or not regressions):
        # A metric may be a timing that nobody declared, and would then make every revision bad.
        metrics = {(drift.stage, drift.subject) for drift in comparison.drifts if drift.is_metric}
        sketched = [change for change in numbers if (change.stage, change.name) not in metrics]
        return list(map(Symptom, sketched or numbers))

    cases = defaultdict(list)
    for stage, fates in comparison.cases.items():
        for fate in fates:
            if fate.is_regression and fate.case.is_listed:
                cases[stage, fate.case.check].append(fate.case)
    # A test may be renamed anywhere between the ends, so it is followed by the name that it has at the good one.
    good_names = _good_names(comparison)
    return [
        Symptom(
            change._replace(name=good_names.get((change.stage, change.name), change.name)),
            cases[change.stage, change.name],
        )
        for change in regressions
    ]


def _regressions(changes: Sequence[Change]) -> list[Change]:
    """Those that say most: stages that broke, else failures, else evidence that was lost."""
    worse = [
        change
        for change in changes
        if change.effect in FAILING_EFFECTS and change.kind != "claim" and change.after != "blocked"
    ]
    shown = [change for change in worse if change.after not in _SHOWS_NOTHING]
    failures = [change for change in shown if change.kind != "stage"]
    broken_stages = [
        change
        for change in shown
        if change.kind == "stage" and change.effect == "regression" and change.before != change.after
    ]
    regressed = [change for change in failures if change.effect == "regression"]
    return broken_stages or regressed or failures or [change for change in worse if change.effect == "regression"]


def judge(good: Results, other: Results, symptoms: Sequence[Symptom]) -> tuple[Verdict, str]:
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
        self.checks = {stage: outcomes.checks(record) for stage, record in self.stages.items()}
        self.good_names = _good_names(comparison)
        for (stage, _), name in self.good_names.items():
            self.reported[stage].add(name)
        self.changes = {
            (change.stage, change.kind, self.good_names.get((change.stage, change.name), change.name)): change
            for change in comparison.changes
        }

    def judge(self, symptom: Symptom) -> tuple[Verdict, str]:
        stage = symptom.change.stage
        record = self.stages[stage]
        if symptom.change.kind == "numbers" and ran(record):
            verdict, why = self._judge_numbers(symptom.change)
        else:
            verdict, why = self._judge_change(symptom.change, record)
        if verdict != "good":
            return verdict, why
        if record.shortfall and judged_less(self.comparison.base.results.stages[stage], record):
            return "skip", f"{stage}: {record.shortfall}"
        if not self._has_judged(symptom, record):
            return "skip", f"the failing cases of {symptom.change.name} were not judged"
        return verdict, why

    def _judge_change(self, symptom: Change, record: Record) -> tuple[Verdict, str]:
        not_reached = f"{symptom.stage} {record.status}: {record.reason}"
        change = self.changes.get((symptom.stage, symptom.kind, symptom.name))
        name = f"{symptom.kind} {symptom.name}"
        if change and change.effect in FAILING_EFFECTS:
            if change.after not in _SHOWS_NOTHING or change.after == symptom.after:
                how = f"; {one_line(change.detail, 200)}" if change.before == change.after else ""
                return "bad", f"{name}: {change.before} → {change.after}{how}"
            return "skip", f"{name} is {change.after}" if ran(record) else not_reached
        if change and change.effect == "not compared":
            return "skip", f"{name}: {change.detail}"
        was_reached = symptom.kind == "stage" or symptom.name in self.reported[symptom.stage] or reached_its_end(record)
        return ("good", "") if ran(record) and was_reached else ("skip", not_reached)

    def _has_judged(self, symptom: Symptom, record: Record) -> bool:
        if symptom.change.effect == "newly judged failure":  # the good revision did not judge it either
            return record.has_judged_all and not record.cases_cut
        checks = self.checks[symptom.change.stage]
        return all(
            checks.has_passed(case.check, case) or paired(checks.failing.get(case.check, []), [case])[0][0]
            for case in symptom.cases
        )

    def _judge_numbers(self, symptom: Change) -> tuple[Verdict, str]:
        name = f"the numbers of {symptom.name}"
        record = self.stages[symptom.stage]
        for drift in self.comparison.drifts:
            if (drift.stage, drift.subject) != (symptom.stage, symptom.name):
                continue
            # A stage that was cut short has fewer values, and may have stopped before the cases that change.
            is_cut_short = not record.has_judged_all or record.cases_cut
            if drift.state == "changed" and not (drift.is_metric and is_cut_short):
                return "bad", f"{name} {amount(drift.size)}"
            is_partial = is_cut_short and (drift.is_metric or "not comparable" in drift.cases)
            if drift.state != "not comparable" and not is_partial:
                return "good", ""
        return "skip", f"{name} could not be compared"


def _is_named(change: Change, pattern: str | None) -> bool:
    return pattern is None or (change.kind != "stage" and patterns.matches(change.name, pattern))


def _good_names(comparison: Comparison) -> dict[tuple[str, str], str]:
    return {(rename.stage, rename.after): rename.before for rename in comparison.renames}


def _reported(record: Record) -> set[str]:
    return {*record.checks, *record.metrics, *outcomes.tests(record).states}

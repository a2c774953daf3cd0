"""What is wrong at the bad revision, and whether another revision shows it. Pure."""

from collections.abc import Collection, Sequence

from ..base import patterns
from ..compare import Change, Run, compare, outcomes
from ..compare.model import ABSENT
from ..compare.stages import ran, reached_its_end
from ..records.results import Record, Results
from .search import Verdict

_SHOWS_NOTHING = (ABSENT, "skipped", "xfailed", "unjudged", "blocked")


def find(good: Results, bad: Results, stages: Collection[str], pattern: str | None) -> list[Change]:
    """The regressions that match `pattern`; without one, stages that broke, or else whatever regressed within them."""
    found = [
        change
        for change in compare(Run("good", good), Run("bad", bad)).having("regression")
        if change.stage in stages and change.kind != "claim" and change.after != "blocked"
    ]
    if pattern is not None:
        found = [change for change in found if change.kind != "stage" and patterns.matches(change.name, pattern)]
    broken = [change for change in found if change.kind == "stage"]
    return broken or [change for change in found if change.after not in _SHOWS_NOTHING] or found


def judge(good: Results, other: Results, symptoms: Sequence[Change]) -> tuple[Verdict, str]:
    """One symptom makes it bad. It is good only if it could have shown each of them."""
    changes = {(c.stage, c.kind, c.name): c for c in compare(Run("good", good), Run("other", other)).changes}
    reported = {stage: _reported(record) for stage, record in other.stages.items()}
    doubt = None
    for symptom in symptoms:
        record, change = other.stages[symptom.stage], changes.get((symptom.stage, symptom.kind, symptom.name))
        name = f"{symptom.kind} {symptom.name}"
        if change and change.effect == "regression":
            if change.after not in _SHOWS_NOTHING or change.after == symptom.after:
                return "bad", f"{name}: {change.before} → {change.after}"
            doubt = _cause(other, symptom.stage) if not ran(record) else f"{name} is {change.after}"
        elif change and change.effect == "not compared":
            doubt = f"{name}: {change.detail}"
        elif not ran(record) or (
            symptom.kind != "stage" and symptom.name not in reported[symptom.stage] and not reached_its_end(record)
        ):
            doubt = _cause(other, symptom.stage)
    return ("skip", doubt) if doubt else ("good", "")


def _reported(record: Record) -> set[str]:
    return {*record.checks, *record.metrics, *outcomes.test_states(record)}


def _cause(results: Results, stage: str) -> str:
    record = results.stages[stage]
    return f"{stage} {record.status}: {record.reason}"

"""Comparisons as JUnit XML. A suite has a failure exactly when its comparison does not pass."""

from collections.abc import Iterator

from ..base.junit import Case, Result, Suite, document
from ..compare import Change, Comparison, Series
from ..compare.model import FAILING_EFFECTS, Effect
from . import changes, faults, unchecked, verdicts

_RESULTS: dict[Effect, Result] = {
    **dict.fromkeys(FAILING_EFFECTS, "failure"),
    "fixed": "passed",
    "better": "passed",
    "newly judged": "skipped",
    "not compared": "skipped",
}


def of_series(series: Series) -> str:
    """A suite for each pair of runs."""
    suites = []
    for comparison in series.comparisons:
        _, sentence = verdicts.comparability([comparison])
        lines = [verdicts.verdict(comparison), sentence]
        for section in changes.sections(comparison, most=40, alike=4):
            lines += ["", section.title, *("  ".join(row) for row in section.rows)]
        cases = [*_limits(comparison), *_findings(comparison)]
        started = comparison.new.results.started
        suites.append(Suite(verdicts.pair(comparison), cases, "compare", started, stdout="\n".join(lines)))
    return document(suites)


def _limits(comparison: Comparison) -> Iterator[Case]:
    classname = f"{verdicts.pair(comparison)}.limits"
    if comparison.lacks_numbers:
        yield Case(classname, "no numbers could be compared", "failure", verdicts.verdict(comparison))
    for run in (comparison.base, comparison.new):
        for heading, text in unchecked.caveats(run.results).items():
            yield Case(classname, f"{run.label}: {heading}: {text}", "skipped", text)


def _findings(comparison: Comparison) -> Iterator[Case]:
    pair, touched = verdicts.pair(comparison), set()
    for fate, stage, fault, growth in comparison.faults_that_are("new", "grown"):
        body = "\n".join(filter(None, (growth, faults.failing(fault))))
        yield Case(
            f"{pair}.{stage}",
            f"{fate} fault: {fault.title}",
            "failure",
            faults.brief(fault) + faults.rarity(fault),
            body,
        )
    for change in comparison.changes:
        if result := _result(change, comparison):
            touched.add(change.stage)
            move = f"{change.before} → {change.after}"
            if change.effect in ("newly judged", "newly judged failure"):
                move = f"newly judged: {move}"
            yield Case(f"{pair}.{change.stage}", f"{change.kind} {change.name}", result, move, change.detail)
    for stage, record in comparison.new.results.stages.items():
        if stage not in touched and record.secs is not None:
            yield Case(f"{pair}.{stage}", "no regression")


def _result(change: Change, comparison: Comparison) -> Result | None:
    if change.kind == "numbers":
        return "failure" if comparison.fail_on_change else "skipped"
    return _RESULTS.get(change.effect)

"""Comparisons for a terminal, and as JSON."""

import json
import math
from typing import Any

from ..compare import Comparison, Run, Series
from ..compare.model import Drift
from . import changes, facts, terminal, verdicts

_FAULT_FIELDS = {"title", "severity", "reach", "location", "checks", "known", "key"}


def print_table(series: Series) -> None:
    print_verdicts(series)
    _, sentence = verdicts.comparability(series.comparisons)
    terminal.say(f"\n{sentence}")
    terminal.table([[*row[:2], "; ".join(filter(None, row[2:]))] for row in map(verdicts.run_row, series.runs)])
    for comparison in series.comparisons:
        if len(series.comparisons) > 1:
            terminal.say(f"\n=== {verdicts.pair(comparison)} ===")
        for section in changes.sections(comparison, most=40, alike=4):
            terminal.say(f"\n{section.title}")
            terminal.table([_three_columns(row, is_fault="Fault" in section.columns) for row in section.rows])
        terminal.say(f"\n{changes.unchanged(comparison)}")


def print_verdicts(series: Series) -> None:
    for comparison in series.comparisons:
        terminal.write(terminal.paint(verdicts.word(comparison)))
        terminal.say(f"  {verdicts.pair(comparison)}: {verdicts.verdict(comparison)}")


def _three_columns(row: list[str], *, is_fault: bool) -> list[str]:
    """Only the last column can wrap, so the long ones share it."""
    stage, what, *rest = row
    parts = [cell for cell in rest if cell]
    if is_fault and len(parts) == 2:
        return [stage, what, f"{parts[0]} ({parts[1]})"]
    return [stage, what, ": ".join(parts)]


def as_json(series: Series) -> str:
    document = {
        "passed": series.passes,
        "regressed": series.regressed,
        "numbers_changed": series.drifted,
        "comparisons": list(map(_comparison, series.against_base)),
        "steps": list(map(_comparison, series.steps)),
    }
    return json.dumps(document, indent=1) + "\n"


def _comparison(comparison: Comparison) -> dict[str, Any]:
    return {
        "base": _run(comparison.base),
        "new": _run(comparison.new),
        "passed": comparison.passes,
        "regressed": comparison.regressed,
        "numbers_changed": comparison.drifted,
        "verdict": verdicts.verdict(comparison),
        "differences": [each._asdict() | {"what": str(each.what)} for each in comparison.differences],
        "faults": [
            {"fate": fate, "stage": stage, **fault.model_dump(include=_FAULT_FIELDS)}
            for fate, stage, fault, _ in comparison.faults
        ],
        "cases": [
            {
                "fate": fate,
                "stage": stage,
                "check": case.check,
                "outcome": case.outcome,
                "where": case.where,
                "why": why,
            }
            for stage, fates in comparison.cases.items()
            for fate, case, _, why in fates
            if fate != "as before" and case.is_listed
        ],
        "numbers": list(map(_drift, comparison.drifts)),
        "renames": [rename._asdict() for rename in comparison.renames],
        "changes": [change._asdict() for change in comparison.changes],
        "unchanged": comparison.unchanged,
    }


def _drift(drift: Drift) -> dict[str, Any]:
    """Infinity is spelled as in results.json, since strict JSON has no such number."""
    return {**drift._asdict(), "size": "Infinity" if drift.size == math.inf else drift.size}


def _run(run: Run) -> dict[str, Any]:
    results = run.results
    return {
        "label": run.label,
        "job": results.job,
        "upstream": results.upstream.spec if results.upstream else None,
        "version": results.upstream.version if results.upstream else None,
        "sha": results.sha,
        "status": results.status,
        "narrowed": results.narrowing,
        "started": results.started,
        "machine": facts.machine(results),
    }

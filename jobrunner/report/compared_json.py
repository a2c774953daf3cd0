"""Comparisons as JSON."""

import json
import math
from typing import Any

from ..compare import Comparison, Run, Series
from ..compare.model import Drift
from . import facts, verdicts

_FAULT_FIELDS = {"title", "severity", "reach", "location", "checks", "known", "key"}


def of_series(series: Series) -> str:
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

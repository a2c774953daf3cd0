"""Comparisons for a terminal, and as JSON."""

import json
from collections.abc import Sequence
from typing import Any

from ..compare import Comparison, Run
from . import changes, terminal


def print_table(comparisons: Sequence[Comparison]) -> None:
    if len(comparisons) > 1:
        for comparison in comparisons:
            _print_verdict(comparison)
    for comparison in comparisons:
        if len(comparisons) > 1:
            terminal.say()
        _print_verdict(comparison)
        if comparison.differences:
            terminal.say(f"\n{changes.DIFFERENCES}")
            terminal.table([[what, f"{move} ({where})"] for what, move, where in changes.difference_rows(comparison)])
        for section in changes.sections(comparison, most=40, alike=4):
            terminal.say(f"\n{section.title}")
            terminal.table(
                [[*first, f"{move}: {why}" if move and why else move or why] for *first, move, why in section.rows]
            )
        terminal.say(f"\n{changes.unchanged(comparison)}")


def _print_verdict(comparison: Comparison) -> None:
    terminal.write(terminal.paint("regression" if comparison.regressed else "ok"))
    terminal.say(f"  {changes.pair(comparison)}: {changes.verdict(comparison)}")


def as_json(comparisons: Sequence[Comparison]) -> str:
    document = {
        "regressed": any(comparison.regressed for comparison in comparisons),
        "comparisons": [
            {
                "base": _run(comparison.base),
                "new": _run(comparison.new),
                "regressed": comparison.regressed,
                "differences": [difference._asdict() for difference in comparison.differences],
                "changes": [change._asdict() for change in comparison.changes],
                "unchanged": comparison.unchanged,
            }
            for comparison in comparisons
        ],
    }
    return json.dumps(document, indent=1) + "\n"


def _run(run: Run) -> dict[str, Any]:
    results = run.results
    upstream = results.upstream and results.upstream.spec
    return {"label": run.label, "job": results.job, "upstream": upstream, "sha": results.sha, "status": results.status}

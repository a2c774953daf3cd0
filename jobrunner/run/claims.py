"""A paper's claims against what was measured. Pure."""

from collections.abc import Mapping
from typing import Literal

from ..base import patterns
from ..job.spec import Claim
from ..records.bounds import out_of_bounds
from ..records.results import ClaimRecord, Record


def judge(claim: Claim, records: Mapping[str, Record]) -> ClaimRecord:
    """A `known` failure still counts against a claim; half the evidence can refute one, but not confirm it."""
    record = records[claim.stage]
    measured, held = [], []
    complete = record.status in ("ok", "failed")
    if claim.metric:
        if metric := record.metrics.get(claim.metric):
            measured.append(f"{metric.value:.5g} {metric.unit or ''}".strip())
            held.append(not out_of_bounds(metric.value, claim.min, claim.max))
        complete &= metric is not None
    # A check that was refused or vacuous is `ok` without showing anything.
    shown = [name for name, check in record.checks.items() if not check.data.get("unjudged")]
    matched = [patterns.select(shown, pattern) for pattern in claim.checks]
    complete &= all(matched)
    if checks := [record.checks[name] for name in dict.fromkeys(name for names in matched for name in names)]:
        passed = sum(check.ok for check in checks)
        measured.append(
            checks[0].detail if len(checks) == 1 and checks[0].detail else f"{passed} of {len(checks)} checks hold"
        )
        held.append(passed == len(checks))
    verdict: Literal["holds", "fails", "untested"] = "fails" if not all(held) else "holds" if complete else "untested"
    if record.stale:
        verdict, measured = "untested", []
    return ClaimRecord(
        claim=claim.claim,
        claimed=claim.claimed,
        measured="; ".join(measured) or None,
        verdict=verdict,
        stage=claim.stage,
    )

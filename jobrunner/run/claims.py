"""A paper's claims against what was measured. Pure."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from ..base import patterns
from ..job.spec import Claim
from ..records.bounds import out_of_bounds
from ..records.results import Check, ClaimRecord, Record

# The candidate was tried on such a case, and either declined it or could not have been wrong.
_TRIED = ("refused", "vacuous")


@dataclass(frozen=True)
class _Measurement:
    text: str = ""
    refutes: bool = False
    is_whole: bool = True


def judge(claim: Claim, records: Mapping[str, Record]) -> ClaimRecord:
    """A `known` failure still counts against a claim. Part of the evidence can refute one, but not confirm it."""
    record = records[claim.stage]
    measurements = [] if record.stale else [_of_metric(claim, record), _of_checks(claim, record.checks)]
    ran_to_its_end = record.status in ("ok", "failed") and not record.ended_early and not record.stale
    verdict: Literal["holds", "fails", "untested"] = "untested"
    if any(measurement.refutes for measurement in measurements):
        verdict = "fails"
    elif ran_to_its_end and all(measurement.is_whole for measurement in measurements):
        verdict = "holds"
    measured = "; ".join(measurement.text for measurement in measurements if measurement.text)
    return ClaimRecord(
        claim=claim.claim, claimed=claim.claimed, measured=measured or None, verdict=verdict, stage=claim.stage
    )


def _of_metric(claim: Claim, record: Record) -> _Measurement:
    if not claim.metric:
        return _Measurement()
    metric = record.metrics.get(claim.metric)
    if metric is None:
        return _Measurement(is_whole=False)
    text = f"{metric.value:.5g} {metric.unit or ''}".strip()
    return _Measurement(text, refutes=out_of_bounds(metric.value, claim.min, claim.max) is not None)


def _of_checks(claim: Claim, checks: Mapping[str, Check]) -> _Measurement:
    by_pattern = [patterns.select(checks, pattern) for pattern in claim.checks]
    matched = {name: checks[name] for names in by_pattern for name in names}
    judged = [check for check in matched.values() if check.state != "unjudged"]
    missing = [name for name, check in matched.items() if _did_not_run(check)]
    missing += _missing_subjects(claim, matched, checks)
    passed = sum(check.ok for check in judged)

    parts = []
    if len(judged) == 1 and judged[0].detail:
        parts.append(judged[0].detail)
    elif judged:
        parts.append(f"{passed} of {len(judged)} checks hold")
    if missing:
        parts.append(f"no evidence from {missing[0]}" + (f" and {len(missing) - 1} more" if missing[1:] else ""))
    each_shows_something = all(any(checks[name].state != "unjudged" for name in names) for names in by_pattern)
    return _Measurement("; ".join(parts), refutes=passed < len(judged), is_whole=each_shows_something and not missing)


def _did_not_run(check: Check) -> bool:
    """Wholly, or in some of its cases."""
    if check.state == "unjudged":
        return check.data["unjudged"] not in _TRIED
    return bool(check.data.get("not_run"))


def _missing_subjects(claim: Claim, matched: Mapping[str, Check], checks: Mapping[str, Check]) -> list[str]:
    """Subjects, as in `aspect/subject/…`, that broke before they gave the checks that the claim would cover."""
    passing = {_subject(name) for name, check in checks.items() if check.state == "passed"}
    broken = {_subject(name) for name, check in checks.items() if not check.ok} - passing
    missing = []
    for subject in sorted(broken - {"", *map(_subject, matched)}):
        names = (_with_subject(name, subject) for name in matched if _subject(name))
        if any(patterns.matches(name, pattern) for name in names for pattern in claim.checks):
            missing.append(subject)
    return missing


def _subject(name: str) -> str:
    return name.split("/")[1] if "/" in name else ""


def _with_subject(name: str, subject: str) -> str:
    aspect, _, *rest = name.split("/")
    return "/".join([aspect, subject, *rest])

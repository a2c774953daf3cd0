"""A paper's claims against what was measured. Pure."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from ..base import patterns
from ..job.spec import BUILTINS, Claim
from ..records.bounds import out_of_bounds
from ..records.results import Check, ClaimRecord, Record

# The candidate was tried on such a case, and either declined it or could not have been wrong.
_TRIED = ("refused", "vacuous")
_DTYPE = re.compile(r"(fp|bf)\d+\w*")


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
    if claim.checks and _left_checks_out(record):
        measurements.append(_Measurement(is_whole=False))
    verdict: Literal["holds", "fails", "untested"] = "untested"
    if any(measurement.refutes for measurement in measurements):
        verdict = "fails"
    elif ran_to_its_end and all(measurement.is_whole for measurement in measurements):
        verdict = "holds"
    measured = "; ".join(measurement.text for measurement in measurements if measurement.text)
    return ClaimRecord(
        claim=claim.claim, claimed=claim.claimed, measured=measured or None, verdict=verdict, stage=claim.stage
    )


def _left_checks_out(record: Record) -> bool:
    params = record.settings.get("with", {}) if record.uses in BUILTINS else {}
    return bool(params.get("select") or (params.get("stop_at_first_fault") and record.status == "failed"))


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
    """Kernels and optimizers that did not finish, and whose remaining checks the claim would have covered."""
    missing = set()
    for name, check in checks.items():
        parts = name.split("/")
        if check.ok or parts[0] != "finished" or len(parts) < 2 or parts[2:] == ["timing"]:
            continue
        alike = (other for other in matched if "/" in other and _is_of_kernel(other) == _is_of_kernel(name))
        lost = (_with_subject(other, parts[1]) for other in alike)
        if any(patterns.matches(each, pattern) for each in lost for pattern in claim.checks):
            missing.add(parts[1])
    return sorted(missing)


def _is_of_kernel(name: str) -> bool:
    return _DTYPE.fullmatch(name.rpartition("/")[2]) is not None


def _with_subject(name: str, subject: str) -> str:
    """A kernel's check is `aspect/subject/…/dtype`, and an optimizer's is `aspect/…/subject`."""
    parts = name.split("/")
    parts[1 if _is_of_kernel(name) else -1] = subject
    return "/".join(parts)

"""A paper's claims against what was measured. Pure."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from ..base import patterns
from ..base.text import count, some
from ..job.spec import Claim
from ..records.bounds import out_of_bounds
from ..records.results import FAILING_TESTS, Check, ClaimRecord, Record

# The candidate was tried on such a case, and either declined it or could not have been wrong.
_TRIED = ("refused", "vacuous")
_DTYPE = re.compile(r"(fp|bf)\d+\w*")
_SHOW_NOTHING = ("skipped", "xfailed")


@dataclass(frozen=True)
class _Measurement:
    text: str = ""
    refutes: bool = False
    is_whole: bool = True
    #: The reason that the text gives for a missing check.
    why: str = ""


def judge(claim: Claim, records: Mapping[str, Record]) -> ClaimRecord:
    """A `known` failure still counts against a claim. Part of the evidence can refute one, but not confirm it."""
    record = records[claim.stage]
    measurements = [] if record.stale else [_of_metric(claim, record), _of_checks(claim, record)]
    if record.status == "skipped" and record.started:
        measurements.append(_Measurement(record.reason or "", is_whole=False))
    elif missing := _parts_it_covers(claim, record):
        is_said = {record.unjudged[part] for part in missing} <= {each.why for each in measurements}
        measurements.append(_Measurement("" if is_said else f"no evidence from {some(missing, 1)}", is_whole=False))
    if claim.checks and (record.narrowing or record.cases_cut):
        measurements.append(_Measurement(is_whole=False))
    verdict: Literal["holds", "fails", "untested"] = "untested"
    if any(measurement.refutes for measurement in measurements):
        verdict = "fails"
    elif record.ran_to_its_end and not record.stale and all(measurement.is_whole for measurement in measurements):
        verdict = "holds"
    measured = "; ".join(measurement.text for measurement in measurements if measurement.text)
    return ClaimRecord(**claim.model_dump(), measured=measured or None, verdict=verdict)


def _of_metric(claim: Claim, record: Record) -> _Measurement:
    if not claim.metric:
        return _Measurement()
    metric = record.metrics.get(claim.metric)
    if metric is None:
        return _Measurement(is_whole=False)
    text = f"{metric.value:.5g} {metric.unit or ''}".strip()
    return _Measurement(text, refutes=out_of_bounds(metric.value, claim.min, claim.max) is not None)


def _tests_as_checks(record: Record) -> dict[str, Check]:
    if record.tests is None:
        return {}
    shows_nothing = Check(ok=True, data={"unjudged": "vacuous"})
    by_outcome = dict.fromkeys(FAILING_TESTS, Check(ok=False)) | dict.fromkeys(_SHOW_NOTHING, shows_nothing)
    passed = Check(ok=True)
    return {name: by_outcome.get(outcome, passed) for name, outcome in record.tests.outcomes().items()}


def _stopped_by_other_causes(record: Record) -> dict[str, Check]:
    """Checks that failed through no fault of the library's show nothing. But whether it fits in memory is its own."""
    theirs = {name for fault in record.faults if not fault.origin for name in fault.checks}
    return {
        name: Check(ok=True, data={"unjudged": "not run", "why": fault.title})
        for fault in record.faults
        for name in fault.checks
        if name not in theirs and not name.endswith(".fits")
    }


def _of_checks(claim: Claim, record: Record) -> _Measurement:
    if not claim.checks:
        return _Measurement()
    tests = _tests_as_checks(record)
    checks = record.checks | tests | _stopped_by_other_causes(record)
    by_pattern = [patterns.select(checks, pattern) for pattern in claim.checks]
    matched = {name: checks[name] for names in by_pattern for name in names}
    judged = [check for check in matched.values() if check.state != "unjudged"]
    missing = [name for name, check in matched.items() if _did_not_run(check)]
    passed = sum(check.ok for check in judged)

    parts = []
    if len(judged) == 1 and judged[0].detail:
        parts.append(judged[0].detail)
    elif judged_tests := [tests[name].ok for name in matched if name in tests and tests[name].state != "unjudged"]:
        parts.append(f"{sum(judged_tests):,} of {count(len(judged_tests), 'test')} passed")
        parts += [f"{name} failed" for name, check in matched.items() if name not in tests and not check.ok]
    elif judged:
        parts.append(f"{passed} of {len(judged)} checks hold")
    why = str(matched[missing[0]].data.get("why", "")) if len(missing) == 1 else ""
    if why:
        parts.append(why)
    elif missing:
        parts.append(f"no evidence from {some(missing, 1)}")
    each_shows_something = all(any(checks[name].state != "unjudged" for name in names) for names in by_pattern)
    return _Measurement("; ".join(parts), passed < len(judged), each_shows_something and not missing, why)


def _did_not_run(check: Check) -> bool:
    """Wholly, or in some of its cases."""
    if check.state == "unjudged":
        return check.data["unjudged"] not in _TRIED
    return bool(check.data.get("not_run"))


def _parts_it_covers(claim: Claim, record: Record) -> list[str]:
    """The checker's parts are its subjects, and a claim may be about some of them only."""
    parts = list(record.unjudged)
    if not parts or record.uses != "equivalence":
        return parts
    matched = [name for pattern in claim.checks for name in patterns.select(record.checks, pattern) if "/" in name]
    return [
        part
        for part in parts
        if any(patterns.matches(_with_subject(name, part), pattern) for name in matched for pattern in claim.checks)
    ]


def _with_subject(name: str, subject: str) -> str:
    """A kernel's check is `aspect/subject/…/dtype`, and an optimizer's is `aspect/…/subject`."""
    words = name.split("/")
    words[1 if _DTYPE.fullmatch(words[-1]) else -1] = subject
    return "/".join(words)

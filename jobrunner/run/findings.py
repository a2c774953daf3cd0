"""What a stage reported, under the job's `known` and `metrics` rules. Pure."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from ..base import limits, patterns
from ..base.causes import first_line
from ..job.spec import Stage
from ..known import matching, remarks
from ..known.entries import Names
from ..known.matching import Failure
from ..records.bounds import out_of_bounds
from ..records.metrics import Metric
from ..records.results import FAILING_TESTS, Check, Fault, Record, Tests
from . import faults
from .blame import Blame
from .evidence import Evidence

_LISTED_NOTES = 5


@dataclass
class Findings:
    """`problems` are what fails the stage."""

    checks: dict[str, Check] = field(default_factory=dict)
    metrics: dict[str, Metric] = field(default_factory=dict)
    tests: Tests | None = None
    faults: list[Fault] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    @property
    def has_new_fault(self) -> bool:
        return faults.headline(self.faults) is not None


def weigh(stage: Stage, evidence: Evidence, blame: Blame | None = None) -> Findings:
    findings = Findings(checks=dict(evidence.checks), notes=list(evidence.notes))
    if evidence.refusal:
        findings.problems.append(evidence.refusal)
    _apply_known(stage, evidence, findings, blame)
    _apply_metric_rules(stage, evidence, findings)
    findings.notes += _not_finite_on_the_way(evidence, findings.metrics)
    return findings


def record_fields(evidence: Evidence, findings: Findings, artifacts: str) -> dict[str, Any]:
    """The part of a record that comes from the stage itself. `artifacts` is relative to the results folder."""
    return {
        "checks": findings.checks,
        "metrics": findings.metrics,
        "tests": findings.tests,
        "faults": [
            fault.model_copy(update={"reproducer": fault.reproducer and f"{artifacts}/{fault.reproducer}"})
            for fault in findings.faults
        ],
        "scope": evidence.parts.scope(),
        "notes": findings.notes,
        "charts": evidence.charts,
        "sketches": evidence.sketches,
        "info": evidence.info,
    }


def _apply_known(stage: Stage, evidence: Evidence, findings: Findings, blame: Blame | None) -> None:
    is_suite = stage.run is None and (stage.uses or stage.name) == "pytest"
    failures: list[Failure] = []

    def judged(name: str, check: Check, *, is_test: bool) -> Check:
        # A pattern for tests must not excuse a file that could not be collected, or a gate at the session's end.
        in_full = is_suite and not (is_test and "::" in name)
        entries = matching.entries_for(name, stage.known, in_full=in_full)
        if is_suite and not is_test:
            entries = stage.known.get(name, [])
        stack = str(check.data["stack"]) if "stack" in check.data else None
        own = [Failure(name, is_test, case, entries, stack) for case in check.failing_cases()]
        failures.extend(own)
        return check.model_copy(update={"known": matching.reason(own)})

    for name, check in evidence.checks.items():
        if not check.ok:
            findings.checks[name] = judged(name, check, is_test=False)
    failing_tests = {name: judged(name, check, is_test=True) for name, check in evidence.failing_tests.items()}
    if evidence.tests:
        findings.tests = _tests(evidence.tests, failing_tests)

    cleared = {name for name, check in evidence.checks.items() if check.ok}
    cleared |= {name for name, outcome in evidence.tests.items() if outcome not in FAILING_TESTS}
    names = Names((name for name in evidence.tests if "::" in name) if is_suite else evidence.checks)
    findings.faults = faults.gather(evidence.faults, failures, cleared, names, blame)
    if not all(failure.excuses for failure in failures):
        findings.problems.append(faults.headline(findings.faults) or "a check failed")
    findings.notes += _first_few(remarks.grown(failures), "known faults have grown")
    findings.notes += _first_few(remarks.unannounced_crashes(failures), "known failures crashed or hung")
    findings.notes += _first_few(remarks.unbounded(failures), "known entries accept an error of any size")
    findings.notes += _now_passing(stage, evidence, {failure.name for failure in failures})


def _tests(outcomes: dict[str, str], failing: dict[str, Check]) -> Tests:
    def urgency(name: str) -> tuple[bool, bool, bool]:
        return bool(failing[name].known), failing[name].kind == "wrong", not failing[name].detail

    listed = sorted(failing, key=urgency)[: limits.LISTED_TEST_FAILURES]
    flaky = [name for name, outcome in outcomes.items() if outcome == "flaky"]
    return Tests(
        counts=dict(Counter(outcomes.values())),
        failures={name: failing[name] for name in listed},
        flaky=flaky[: limits.LISTED_TEST_FAILURES],
        kinds={name: check.kind for name, check in failing.items() if check.kind and check.kind != "wrong"},
        packed=Tests.pack(outcomes),
    )


def changes_of_kind(before: Record, after: Record) -> list[str]:
    """Notes on the known failures that fail in another way than in the attempt before."""
    earlier, notes = before.failures, []
    for name, check in after.failures.items():
        was = earlier[name].kind if name in earlier else None
        if check.known and was and was != check.kind:
            notes.append(f"the known failure {name} has gone from {was} to {check.kind}: {first_line(check.detail)}")
    return _first_few(notes, "known failures changed their kind")


def _not_finite_on_the_way(evidence: Evidence, metrics: dict[str, Metric]) -> list[str]:
    """Bounds apply to a metric's last value only, and an undeclared metric has none."""
    notes = []
    for name, how in evidence.not_finite.items():
        if name in metrics and math.isfinite(metrics[name].value):
            notes.append(f"{name} was {how} on the way, not a finite number; only its last value is judged")
        elif name in metrics and how == "NaN":
            notes.append(f"{name} became NaN")
    return _first_few(notes, "metrics were not finite")


def _first_few(notes: list[str], what: str) -> list[str]:
    if len(notes) <= _LISTED_NOTES:
        return notes
    return [*notes[:_LISTED_NOTES], f"{len(notes) - _LISTED_NOTES} more {what}"]


def _now_passing(stage: Stage, evidence: Evidence, failing: set[str]) -> list[str]:
    passing = [name for name, outcome in evidence.tests.items() if outcome == "passed"]
    passing += [name for name, check in evidence.checks.items() if check.state == "passed"]
    return [
        f"the known failure '{pattern}' now passes"
        for pattern in stage.known
        if not patterns.select(failing, pattern) and patterns.select(passing, pattern)
    ]


def _apply_metric_rules(stage: Stage, evidence: Evidence, findings: Findings) -> None:
    findings.metrics = dict(evidence.metrics)
    for pattern, rule in stage.metrics.items():
        names = [pattern] if pattern in evidence.metrics else patterns.select(evidence.metrics, pattern)
        if not names:
            given = f"is {evidence.info[pattern]!r}, not a number" if pattern in evidence.info else "was not reported"
            findings.problems.append(f"the declared metric {pattern} {given}")
        for name in names:
            findings.metrics[name] = findings.metrics[name].model_copy(update=rule.model_dump(exclude_none=True))
            value = evidence.metrics[name].value
            if problem := out_of_bounds(value, rule.min, rule.max):
                findings.problems.append(f"{name} is {value}, {problem}")

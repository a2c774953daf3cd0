"""From how a stage ended and what it reported to its status. Pure."""

import math
import signal
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from ..base import causes, limits, patterns
from ..job.spec import Stage
from ..records.results import FAILING_TESTS, Check, Metric, Status, Tests
from .evidence import Evidence
from .process import Exit

# bash reports a child that died on one of these as 128 + N.
_FAULTS = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGKILL)


@dataclass
class Findings:
    """The evidence under the job's `known` and `metrics` rules. `problems` are what fails the stage."""

    checks: dict[str, Check] = field(default_factory=dict)
    metrics: dict[str, Metric] = field(default_factory=dict)
    tests: Tests | None = None
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def weigh(stage: Stage, evidence: Evidence) -> Findings:
    findings = Findings(notes=list(evidence.notes), problems=[evidence.fault] if evidence.fault else [])

    def known(name: str) -> str | None:
        return next((reason for pattern, reason in stage.known.items() if patterns.matches(name, pattern)), None)

    for name, check in evidence.checks.items():
        findings.checks[name] = check if check.ok else check.model_copy(update={"known": known(name)})
    failing_tests = {
        name: Check(ok=False, detail=evidence.test_messages.get(name, ""), known=known(name))
        for name, outcome in evidence.tests.items()
        if outcome in FAILING_TESTS
    }
    if evidence.tests:
        listed = sorted(failing_tests.items(), key=lambda item: (bool(item[1].known), not item[1].detail))
        findings.tests = Tests(
            counts=dict(Counter(evidence.tests.values())),
            failures=dict(listed[: limits.LISTED_TEST_FAILURES]),
            flaky=[name for name, outcome in evidence.tests.items() if outcome == "flaky"][
                : limits.LISTED_TEST_FAILURES
            ],
            packed=Tests.pack(evidence.tests),
        )
    for noun, judged in (("check", findings.checks), ("test", failing_tests)):
        if failed := [(name, check) for name, check in judged.items() if not check.ok and not check.known]:
            name, check = failed[0]
            count = f"{len(failed)} {noun}s failed, first" if len(failed) > 1 else f"{noun} failed:"
            findings.problems.append(f"{count} {name}{f' ({_first_line(check.detail)})' if check.detail else ''}")

    failing = [*failing_tests, *(name for name, check in evidence.checks.items() if not check.ok)]
    passing = [name for name, outcome in evidence.tests.items() if outcome == "passed"]
    passing += [name for name, check in evidence.checks.items() if check.ok]
    for pattern in stage.known:
        if not patterns.select(failing, pattern) and patterns.select(passing, pattern):
            findings.notes.append(f"the known failure '{pattern}' now passes")
    _apply_metric_rules(stage, evidence, findings)
    return findings


def _apply_metric_rules(stage: Stage, evidence: Evidence, findings: Findings) -> None:
    findings.metrics = dict(evidence.metrics)
    for pattern, rule in stage.metrics.items():
        names = [pattern] if pattern in evidence.metrics else patterns.select(evidence.metrics, pattern)
        if not names:
            given = f"is {evidence.info[pattern]!r}, not a number" if pattern in evidence.info else "was not reported"
            findings.problems.append(f"the declared metric {pattern} {given}")
        for name in names:
            findings.metrics[name] = findings.metrics[name].model_copy(update=rule.model_dump(exclude_none=True))
            if problem := out_of_bounds(evidence.metrics[name].value, rule.min, rule.max):
                findings.problems.append(f"{name} is {evidence.metrics[name].value}, {problem}")


def out_of_bounds(value: float, low: float | None, high: float | None) -> str | None:
    if not math.isfinite(value):
        return "not a finite number"
    if low is not None and value < low:
        return f"below its min of {low}"
    return f"above its max of {high}" if high is not None and value > high else None


def _first_line(text: str) -> str:
    line = text.strip().partition("\n")[0]
    return line if len(line) <= 300 else f"{line[:300]}…"


def fatal_signal(stage: Stage, code: int | None) -> int | None:
    if code is not None and code < 0:
        return -code
    return code - 128 if code and stage.run is not None and code - 128 in _FAULTS else None


def decide(
    stage: Stage, ended: Exit, evidence: Evidence, findings: Findings, stderr: str, oom_killed: bool
) -> tuple[Status, str | None]:
    """For a stage that ended by itself."""
    if ended.error:
        return "crashed", ended.error
    cause = causes.explain(stderr[-4000:])
    if number := fatal_signal(stage, ended.code):
        how = causes.explain_signal(number, oom_killed)
        return "crashed", f"{how}: {cause}" if cause and number == signal.SIGABRT else how
    outcome, reason = evidence.end or (None, "")
    if outcome == "crashed":
        return "crashed", causes.explain(reason) or f"uncaught {_first_line(reason)}"
    if outcome == "failed":
        return "failed", reason or "the stage raised Failed"
    if ended.code != 0:
        last_words = _first_line(stderr.strip().rpartition("\n")[2])
        return "failed", f"exit code {ended.code}{f': {cause or last_words}' if cause or last_words else ''}"
    if stage.run is None and outcome is None:
        return "crashed", "the process exited before `run` returned"
    if outcome == "skipped" and not any(not check.ok and not check.known for check in findings.checks.values()):
        return "skipped", reason or "the stage raised Skipped"
    if findings.problems:
        more = f"; and {len(findings.problems) - 3} more" if len(findings.problems) > 3 else ""
        return "failed", "; ".join(findings.problems[:3]) + more
    if stage.run is None and not (evidence.checks or evidence.metrics or evidence.tests):
        return "failed", "no evidence: the stage reported no check and no metric"
    return "ok", None


def reported_fields(evidence: Evidence, findings: Findings) -> dict[str, Any]:
    """The part of a record that comes from the stage itself."""
    return {
        "checks": findings.checks,
        "metrics": findings.metrics,
        "tests": findings.tests,
        "notes": findings.notes,
        "charts": evidence.charts,
        "info": evidence.info,
    }

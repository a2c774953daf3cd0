"""From how a stage ended and what it reported to its status. Pure."""

import signal

from ..base import causes
from ..base.causes import first_line
from ..job.spec import BUILTINS, Stage
from ..records.results import Status
from .evidence import Evidence
from .findings import Findings
from .process import Exit

# bash reports a child that died on one of these as 128 + N.
_FATAL_SIGNALS = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGKILL)
_LISTED_PROBLEMS = 3


def fatal_signal(stage: Stage, code: int | None) -> int | None:
    if code is None:
        return None
    if code < 0:
        return -code
    if stage.run is not None and code - 128 in _FATAL_SIGNALS:
        return code - 128
    return None


def ended_early(ended: Exit, evidence: Evidence) -> bool:
    """Whether the stage may have had more to report, or some of its reports were lost."""
    gave_up = evidence.end is not None and evidence.end[0] != "finished"
    return ended.code != 0 or gave_up or evidence.refusal is not None


def decide(
    stage: Stage, ended: Exit, evidence: Evidence, findings: Findings, stderr: str, oom_killed: bool
) -> tuple[Status, str | None]:
    """For a stage that ended by itself."""
    if ended.error:
        return "crashed", ended.error
    cause = causes.explain(stderr[-4000:])
    outcome, reason = evidence.end or (None, "")
    if number := fatal_signal(stage, ended.code):
        how = causes.explain_signal(number, oom_killed)
        if outcome == "finished":
            how = f"after `run` had returned, {how}"
        return "crashed", f"{how}: {cause}" if cause and number == signal.SIGABRT else how
    if outcome == "crashed":
        return "crashed", causes.explain(reason) or f"uncaught {first_line(reason)}"
    if outcome == "failed":
        return "failed", reason or "the stage raised Failed"
    if ended.code != 0:
        why = cause or first_line(stderr.strip().rpartition("\n")[2])
        return "failed", f"exit code {ended.code}: {why}" if why else f"exit code {ended.code}"
    is_python = stage.run is None
    if is_python and outcome is None:
        return "crashed", "the process exited before `run` returned"
    if outcome == "skipped" and not findings.has_new_fault:
        return "skipped", reason or "the stage raised Skipped"
    if findings.problems:
        return "failed", _joined(findings.problems)
    if (scope := evidence.parts.scope()) and scope.unjudged:
        return "incomplete", scope.shortfall
    if is_python and not (evidence.checks or evidence.metrics or evidence.tests):
        return "failed", "no evidence: the stage reported no check and no metric"
    if is_python and scope is None and (stage.uses or stage.name) in BUILTINS:
        return "incomplete", "the stage did not say what it set out to judge"
    if is_python and not (evidence.metrics or evidence.tests or _has_judged_check(evidence)):
        return "incomplete", "none of its checks could be judged"
    return "ok", None


def _has_judged_check(evidence: Evidence) -> bool:
    return any(check.state != "unjudged" for check in evidence.checks.values())


def _joined(problems: list[str]) -> str:
    listed = problems[:_LISTED_PROBLEMS]
    if len(problems) > len(listed):
        listed.append(f"and {len(problems) - len(listed)} more")
    return "; ".join(listed)

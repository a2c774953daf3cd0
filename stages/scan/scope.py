"""What a scan sets out to judge: the workload, each test file, and each function that was reached and not left out.

The checker's `Publisher` calls a function judged once it has had its basic cases. All else is said here.
"""

from jobrunner.api import Context
from jobrunner.base import text

from ..checker.core.selection import Selection
from . import choice, coverage
from .checking import Plan
from .recording.journal import Journal
from .workloads.outcome import Outcome

WORKLOAD = "the workload"
RECORDING = "the recording"
FUNCTIONS = "the functions"


def report_workload(outcome: Outcome, journal: Journal, ctx: Context) -> bool:
    """Returns whether all of it was seen."""
    gaps = {WORKLOAD: outcome.gap, **outcome.files, RECORDING: _gap_of_recording(journal)}
    for part, gap in gaps.items():
        if gap:
            ctx.unjudged(part, gap)
        else:
            ctx.judged(part)
    return not any(gaps.values())


def _gap_of_recording(journal: Journal) -> str:
    if not journal.is_whole():
        return "a part of its index was lost; see that TMPDIR has room and is left alone, and scan again"
    if journal.errors:
        return f"calls may be missing, as the recorder met {text.one_line(min(journal.errors), 200)}"
    return ""


def plan_functions(plans: list[Plan], selection: Selection, ctx: Context) -> list[Plan]:
    """Returns those that the user has not left out. What is known to be missing is said before any check runs."""
    names = {plan.chosen.name for plan in plans}
    asked = [
        plan
        for plan in plans
        if not plan.chosen.is_left_out
        and selection.may_concern(plan.chosen.name)
        and not selection.is_only_about(names - {plan.chosen.name})
    ]
    if not asked and not selection.names:
        is_by_name = any(plan.chosen.why_not == choice.LEFT_OUT for plan in plans)
        ctx.unjudged(FUNCTIONS, "`only` and `skip` leave none to check" if is_by_name else choice.NOT_REPLAYED)
    for plan in asked:
        chosen = plan.chosen
        ctx.plan(chosen.name)
        if chosen.why_not or chosen.unsaved:
            ctx.unjudged(chosen.name, _or_skip(coverage.gap(plan, plans)))
    return asked


def report_functions(asked: list[Plan], plans: list[Plan], ctx: Context) -> None:
    for plan in asked:
        if gap := coverage.gap(plan, plans):
            ctx.unjudged(plan.chosen.name, _or_skip(gap))
        elif not plan.investigations:
            ctx.judged(plan.chosen.name)


def _or_skip(gap: str) -> str:
    return f"{gap} (`skip` leaves a function out)"

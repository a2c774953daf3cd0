"""Saying what a scan covered: a row for each function that the workload reached, and the kernels that it did not."""

from pathlib import Path
from typing import Any

from ..checker.allowance import OUT_OF_TIME, STOPPED
from . import inventory
from .checking import Plan
from .recording.journal import Journal

_KINDS = {"autograd": "autograd.Function", "operator": "operator", "function": "function"}


def table(plans: list[Plan]) -> list[dict[str, Any]]:
    """The functions with faults come first, and those that were checked through another last."""
    ordered = sorted(plans, key=lambda plan: (bool(plan.chosen.through), not plan.calls_judged))
    return sorted(map(_row, ordered), key=lambda row: not row["faults"])


def _row(plan: Plan) -> dict[str, Any]:
    """A relation is one check: it holds if some case passed it and none failed it."""
    results = [result for each in plan.investigations for result in each.findings.results]
    failed = {result.check for result in results if result.failed}
    held = {result.check for result in results if result.outcome == "passed"} - failed
    return {
        "function": plan.chosen.name,
        "kind": "module" if any(call.has_module for call in plan.chosen.calls) else _KINDS[plan.chosen.target.kind],
        "calls_seen": plan.chosen.calls_seen,
        "calls_checked": plan.calls_judged,
        "relations_held": len(held),
        "failed": len(failed),
        "unjudged": len({result.check for result in results} - held - failed),
        "faults": len({fault.key for each in plan.investigations for fault in each.findings.faults}),
        "remark": remark(plan),
    }


def _gaps(plan: Plan) -> list[str]:
    return [gap for each in plan.investigations for gap in each.findings.not_covered]


def was_cut_short(plan: Plan) -> bool:
    return bool(_why_cut(plan))


def _why_cut(plan: Plan) -> str:
    reasons = [*_gaps(plan), *(reason for each in plan.investigations for reason in each.findings.cut)]
    return next((reason for reason in reasons if reason in (OUT_OF_TIME, STOPPED)), "")


def remark(plan: Plan) -> str:
    chosen = plan.chosen
    if chosen.through:
        return f"checked through {', '.join(chosen.through)}"
    if not chosen.calls:
        return f"not checked: {chosen.why_not}"
    if not plan.calls_judged:
        return f"not checked: {_why_unjudged(plan)}"
    remarks = []
    if plan.described.reference:
        remarks.append("against its reference")
    if chosen.is_guarded:
        remarks.append("layouts not varied, as its caller makes tensors contiguous")
    if was_cut_short(plan):
        remarks.append("cut short")
    return "; ".join(remarks)


def _why_unjudged(plan: Plan) -> str:
    for investigation in plan.investigations:
        for result in investigation.findings.results:
            return f"its replay was {result.outcome}: {result.detail}"
    cut = [reason for each in plan.investigations for reason in each.findings.cut]
    otherwise = "none of its checks was selected" if plan.is_narrowed else "no case could be judged"
    return _why_cut(plan) or (cut or _gaps(plan) or [otherwise])[-1]


def unreached(journal: Journal) -> list[str]:
    defined = inventory.read({package: Path(origin) for package, (origin, _) in journal.imports.items()})
    reached = journal.kernels | {target.name for target in journal.targets}
    return sorted(defined.names - reached)

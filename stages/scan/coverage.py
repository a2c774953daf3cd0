"""Saying what a scan covered: a row for each function that the workload reached, and the kernels that it did not."""

from pathlib import Path
from typing import Any

from jobrunner.base import text

from . import inventory
from .checking import Plan
from .choice import Chosen
from .recording.journal import Journal

_KINDS = {"autograd": "autograd.Function", "operator": "operator", "optimizer": "optimizer"}


def table(plans: list[Plan]) -> list[dict[str, Any]]:
    """The functions with faults come first, and those that were checked through another last."""
    ordered = sorted(plans, key=lambda plan: (bool(plan.chosen.through), not plan.calls_judged))
    return sorted((_row(plan, plans) for plan in ordered), key=lambda row: not row["faults"])


def _row(plan: Plan, plans: list[Plan]) -> dict[str, Any]:
    """A relation is one check: it holds if some case passed it and none failed it."""
    results = [result for each in plan.investigations for result in each.findings.results]
    failed = {result.check for result in results if result.failed}
    held = {result.check for result in results if result.outcome == "passed"} - failed
    return {
        "function": plan.chosen.name,
        "kind": _kind(plan.chosen),
        "calls_seen": plan.chosen.calls_seen,
        "calls_checked": plan.calls_judged,
        "relations_held": len(held),
        "failed": len(failed),
        "unjudged": len({result.check for result in results} - held - failed),
        "faults": len({fault.key for each in plan.investigations for fault in each.findings.faults}),
        "remark": remark(plan, plans),
    }


def _kind(chosen: Chosen) -> str:
    if any(call.is_language_model for call in chosen.calls):
        return "language model"
    if chosen.target.kind in _KINDS:
        return _KINDS[chosen.target.kind]
    if chosen.target.path.endswith(".forward"):
        return "module"
    return "method" if "." in chosen.target.path and not chosen.calls else "function"


def gap(plan: Plan, plans: list[Plan]) -> str:
    """Why the function does not count as checked, or nothing. Cases beyond the basic ones are not asked for."""
    chosen = plan.chosen
    if chosen.why_not:
        return f"not checked: {chosen.why_not}"
    if chosen.unsaved:
        return f"a call could not be saved: {chosen.unsaved[0]}"
    if lacking := [other.chosen.name for other in plans if other.chosen.name in chosen.through and gap(other, plans)]:
        return f"it is reached through {', '.join(lacking)}, which was not checked in full"
    unjudged = [why for each in plan.investigations for why in each.findings.unjudged]
    if chosen.calls and not plan.calls_judged and (unjudged or not plan.is_narrowed):
        return f"not checked: {unjudged[0] if unjudged else _why_no_verdict(plan)}"
    return unjudged[0] if unjudged else ""


def is_only_watched(plan: Plan) -> bool:
    chosen = plan.chosen
    return chosen.was_watched and not (chosen.calls or chosen.through or chosen.why_not)


def _why_no_verdict(plan: Plan) -> str:
    for investigation in plan.investigations:
        for result in investigation.findings.results if investigation is not plan.watched else ():
            return f"its replay was {result.outcome}: {result.detail}"
    return "no case could be judged"


def remark(plan: Plan, plans: list[Plan]) -> str:
    chosen, missing = plan.chosen, gap(plan, plans)
    if chosen.through:
        return missing or f"checked through {', '.join(chosen.through)}"
    if is_only_watched(plan):
        return missing or "not replayed: only the workload's own calls were watched for NaN"
    if not plan.calls_judged:
        return missing or "not checked: none of its checks was selected"
    remarks = [missing] if missing else []
    if plan.described.reference:
        remarks.append("against its reference")
    if chosen.is_guarded:
        why = (
            "its caller makes tensors contiguous" if chosen.target.is_kernel else "the package's own code chooses them"
        )
        remarks.append(f"layouts not varied, as {why}")
    if plan.cases_cut:
        remarks.append(f"cut short at {depth([plan])}")
    return "; ".join(remarks)


def depth(plans: list[Plan]) -> str:
    run = sum(plan.cases_run for plan in plans)
    return f"{run:,} of {text.count(run + sum(plan.cases_cut for plan in plans), 'case')}"


def unreached(journal: Journal) -> list[str]:
    defined = inventory.read({package: Path(origin) for package, (origin, _) in journal.imports.items()})
    reached = journal.kernels | {target.name for target in journal.targets}
    unseen = [f"{name} ({language}, whose launches are not seen)" for name, language in defined.other_kernels.items()]
    unseen += [f"{name} (an extension, seen only through its callers)" for name in defined.extensions]
    return sorted([*(defined.names - reached), *unseen])

"""Saying what a scan covered: a row for each function that the workload reached, and the kernels that it did not."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..checker.investigation import Investigation
from . import inventory
from .choice import Chosen
from .recording.journal import Journal

_KINDS = {"autograd": "autograd.Function", "operator": "operator", "function": "function"}


def is_judged(investigations: Sequence[Investigation]) -> bool:
    return any(
        result.failed or result.outcome == "passed" for each in investigations for result in each.findings.results
    )


def row(chosen: Chosen, investigations: Sequence[Investigation], has_reference: bool) -> dict[str, Any]:
    """A relation is one check: it holds if some case passed it and none failed it."""
    results = [result for each in investigations for result in each.findings.results]
    failed = {result.check for result in results if result.failed}
    held = {result.check for result in results if result.outcome == "passed"} - failed
    return {
        "function": chosen.name,
        "kind": _KINDS[chosen.target.kind],
        "calls_seen": chosen.calls_seen,
        "calls_checked": len({each.label for each in investigations if is_judged([each])}),  # type: ignore[attr-defined]
        "held": len(held),
        "failed": len(failed),
        "unjudged": len({result.check for result in results} - held - failed),
        "faults": len({fault.key for each in investigations for fault in each.findings.faults}),
        "remark": _remark(chosen, investigations, has_reference),
    }


def _remark(chosen: Chosen, investigations: Sequence[Investigation], has_reference: bool) -> str:
    if chosen.through:
        return f"checked through {', '.join(chosen.through)}"
    if not chosen.calls:
        return f"not checked: {chosen.why_not}"
    if not is_judged(investigations):
        reasons = [reason for each in investigations for reason in each.findings.not_covered]
        return f"not checked: {reasons[0] if reasons else 'no case could be judged'}"
    remarks = ["against its reference"] if has_reference else []
    if all(call.guarded for call in chosen.calls):
        remarks.append("layouts were not varied, as the code that calls it makes tensors contiguous")
    return "; ".join(remarks)


def unreached(journal: Journal) -> list[str]:
    defined = inventory.read({package: Path(origin) for package, (origin, _) in journal.imports.items()})
    reached = journal.kernels | {target.name for target in journal.targets}
    return sorted(defined.names - reached)

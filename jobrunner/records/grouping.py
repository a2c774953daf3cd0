"""A record's checks by state and by fault, also if it is from before faults were stored. Pure."""

from ..base.causes import first_line
from ..base.names import family
from .results import Check, Fault, Record, Severity

_CONTRACTS = ("frozen_state", "gradients_unchanged", "grad_output_unchanged", "inputs_unchanged", "output_type")
_VERBS = {"wrong": "failed", "crashed": "crashed", "hung": "hung"}


def check_word(check: Check) -> str:
    """Its state as reports spell it, where a check is `ok` and a test has `passed`."""
    return "ok" if check.state == "passed" else check.state


def faults(record: Record) -> list[Fault]:
    """Worst first. If the record has none, its failures are grouped by family, as a run groups what no stage does."""
    if record.faults:
        return record.faults
    groups: dict[tuple[str, str, str | None], dict[str, Check]] = {}
    for name, check in record.failures.items():
        outcome = check.failing_cases()[0].outcome if not check.ok else "wrong"
        groups.setdefault((family(name), outcome, check.known), {})[name] = check
    found = [_of_family(name, outcome, members, record) for (name, outcome, _), members in groups.items()]
    return sorted(found, key=lambda fault: fault.rank)


def _of_family(name: str, outcome: str, members: dict[str, Check], record: Record) -> Fault:
    first_name, first = next(iter(members.items()))
    message = first.detail.removeprefix(f"{outcome}: ")
    title = f"{first_name if len(members) == 1 else name} {_VERBS[outcome]}"
    if message.strip():
        title += f": {first_line(message)}"
    return Fault(
        title=title,
        severity=_severity(name, outcome, record),
        checks=list(members),
        known=first.known,
        reproducer=_script(first, record),
        key=f"{name}:{outcome}",
        smallest=str(first.data.get("case") or ""),
        detail=message,
        traceback=str(first.data.get("stack") or ""),
    )


def _severity(name: str, outcome: str, record: Record) -> Severity:
    if outcome != "wrong":
        return "crash"
    return "contract" if record.uses == "equivalence" and name.partition("/")[0] in _CONTRACTS else "wrong"


def _script(check: Check, record: Record) -> str | None:
    script = check.data.get("script")
    return next((file for file in record.artifacts if script and file.endswith(f"/{script}")), None)

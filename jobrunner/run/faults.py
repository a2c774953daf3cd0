"""A stage's faults: those that it reported, and one for each family of the failures that they leave out. Pure."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from ..base import limits
from ..base.causes import first_line
from ..base.names import family
from ..known import entries, matching
from ..known.entries import Names
from ..known.matching import Failure
from ..records.results import Fault
from .blame import Blame, Cause

_VERBS = {"wrong": "failed", "crashed": "crashed", "hung": "hung"}
_Group = tuple[Fault, list[Failure]]


def gather(
    reported: Mapping[str, Fault], failures: Sequence[Failure], passed: set[str], names: Names, blame: Blame | None
) -> list[Fault]:
    """Worst first. `reported` is by key; `passed` names the checks and tests that ended without a failure."""
    keys_by_name = defaultdict(list)
    for key, fault in reported.items():
        for name in fault.checks:
            keys_by_name[name].append(key)

    explained, unexplained = defaultdict(list), []
    for failure in failures:
        own_key = failure.case.fault or ""
        keys = [own_key] if own_key in reported else keys_by_name.get(failure.name, [])
        for key in keys:
            explained[key].append(failure)
        if not keys:
            unexplained.append(failure)

    groups = [
        (fault, explained[key])
        for key, fault in reported.items()
        if explained[key] or not (fault.checks and passed.issuperset(fault.checks))
    ]
    if blame:
        groups, unexplained = _by_other_causes(groups, unexplained, blame)
    families = _by_family(unexplained)
    for fault, _ in families:
        fault.location = blame.location(fault.traceback) if blame else None
    faults = [_with_entries(fault, members, names) for fault, members in groups + families]
    # Not part of `rank`: that would give the faults of stored results other numbers.
    return sorted(faults, key=lambda fault: (fault.rank, not _shows_on_any_call(fault)))


def _shows_on_any_call(fault: Fault) -> bool:
    """Its case was made smaller and plainer, and nothing about it turned out to matter."""
    return bool(fault.smallest) and not fault.needs


def _by_other_causes(
    groups: Sequence[_Group], unexplained: Sequence[Failure], blame: Blame
) -> tuple[list[_Group], list[Failure]]:
    """One fault for each cause that is not the library, however many subjects it has stopped."""
    by_cause: dict[tuple[Cause, bool], list[_Group]] = defaultdict(list)
    kept, rest = [], []
    for fault, members in groups:
        if fault.severity == "crash" and (cause := blame.of(fault.title, fault.traceback, fault)):
            by_cause[cause, bool(matching.reason(members))].append((fault, members))
        else:
            kept.append((fault, members))
    for failure in unexplained:
        if failure.stack is not None and (cause := blame.of(failure.case.message, failure.stack)):
            by_cause[cause, bool(failure.excuses)].append((_family_fault(failure.name, [failure]), [failure]))
        else:
            rest.append(failure)
    return kept + [_merged(cause, alike) for (cause, _), alike in by_cause.items()], rest


def _merged(cause: Cause, alike: Sequence[_Group]) -> _Group:
    first = min((fault for fault, _ in alike), key=lambda fault: fault.key)
    checks = sorted({name for fault, _ in alike for name in fault.checks})[: limits.LISTED_FAULT_CHECKS]
    fault = first.model_copy(update={**cause._asdict(), "checks": checks})
    return fault, [failure for _, members in alike for failure in members]


def _with_entries(fault: Fault, failures: Sequence[Failure], names: Names) -> Fault:
    reason = matching.reason(failures)
    accept = entries.accepting(failures, reason or fault.title, names, fault)
    shortest = {pattern: listed[0] if len(listed) == 1 else listed for pattern, listed in accept.items()}
    return fault.model_copy(update={"known": reason, "accept": shortest})


def headline(faults: Sequence[Fault]) -> str | None:
    """The faults that are not known, as the reason of a failed stage."""
    new = [fault for fault in faults if not fault.known]
    if not new:
        return None
    if len(new) == 1:
        return f"1 fault: {new[0].title}"
    return f"{len(new):,} faults, the worst: {new[0].title}"


def _by_family(failures: Sequence[Failure]) -> list[_Group]:
    """Known failures are kept apart from new ones, so that a fault is wholly one or the other."""
    groups: dict[tuple[str, str, bool], list[Failure]] = {}
    for failure in sorted(failures, key=lambda failure: bool(failure.excuses)):
        outcome, is_known = failure.case.outcome, bool(failure.excuses)
        group = (family(failure.name), outcome, is_known)
        if group not in groups and len(groups) >= limits.FAULTS:
            group = ("other families", outcome, is_known)
        groups.setdefault(group, []).append(failure)
    return [(_family_fault(name, members), members) for (name, _, _), members in groups.items()]


def _family_fault(name: str, failures: Sequence[Failure]) -> Fault:
    first = failures[0]
    names = list(dict.fromkeys(failure.name for failure in failures))
    outcome = "crashed" if first.case.outcome == "wrong" and first.stack is not None else first.case.outcome
    verb = _VERBS[outcome]
    if len(names) == 1:
        title = f"{first.name} {verb}"
    else:
        title = f"{len(names):,} {'tests' if first.is_test else 'checks'} of {name} {verb}, such as {first.name}"
    if first.case.message.strip():
        title += f": {first_line(first.case.message)}"
    return Fault(
        title=title,
        severity="wrong" if outcome == "wrong" else "crash",
        checks=names[: limits.LISTED_FAULT_CHECKS],
        key=f"{name}:{first.case.outcome}{':known' if first.excuses else ''}",
        detail=first.case.message,
        traceback=first.stack or "",
    )

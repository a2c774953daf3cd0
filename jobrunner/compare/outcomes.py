"""Checks and tests: one table says what each move between their states means."""

from collections.abc import Iterator, Mapping

from ..records.results import FAILING_TESTS, Check, Record
from .model import ABSENT, Change, Effect, Kind

PASSING = frozenset({"ok", "passed", "flaky", "xpassed"})
FAILING = frozenset({"failed", "error", "known"})


def check_states(record: Record) -> dict[str, str]:
    return {name: check_state(check) for name, check in record.checks.items()}


def check_state(check: Check) -> str:
    if check.ok:
        return "unjudged" if check.data.get("unjudged") else "ok"
    return "known" if check.known else "failed"


def test_states(record: Record) -> dict[str, str]:
    if not record.tests:
        return {}
    states, listed = record.tests.outcomes(), record.tests.failures
    if any(failure.known for failure in listed.values()):  # known ones are listed last, so the unlisted are known too
        states |= {name: "known" for name, state in states.items() if state in FAILING_TESTS and name not in listed}
    for name, failure in listed.items():
        states[name] = "known" if failure.known else states.get(name, "failed")
    return states


def effect(before: str, after: str, *, was_broken: bool = False) -> Effect:
    """`was_broken`: the base stage broke before it could report, so a failure that it lacks may be an old one."""
    if before in PASSING:
        return "changed" if after in PASSING else "regression"
    if before in FAILING:
        # Skipping or deleting a failing test does not fix it.
        return "fixed" if after in PASSING else "changed"
    if after not in FAILING or (before == ABSENT and (was_broken or after == "known")):
        return "changed"
    return "regression"


def changes(
    stage: str,
    kind: Kind,
    before: Mapping[str, str],
    after: Mapping[str, str],
    explained: Mapping[str, Check],
    *,
    was_broken: bool,
) -> Iterator[Change]:
    for name in {**after, **before}:
        old, new = before.get(name, ABSENT), after.get(name, ABSENT)
        if old != new:
            check = explained.get(name)
            detail = "" if check is None else check.detail + (f" [known: {check.known}]" if check.known else "")
            yield Change(effect(old, new, was_broken=was_broken), stage, kind, name, old, new, detail.strip())

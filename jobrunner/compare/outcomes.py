"""Checks and tests: what each move between their states means."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ..records import grouping
from ..records.results import FAILING_TESTS, Check, Record
from .model import ABSENT, Change, Effect, Kind

PASSING = frozenset({"ok", "passed", "flaky", "xpassed"})
FAILING = frozenset({"failed", "error", "known"})


class Judged(NamedTuple):
    """A record's checks, or its tests. `kinds` says how each failing one failed; `explained` holds the details."""

    states: dict[str, str]
    kinds: dict[str, set[str]]
    explained: Mapping[str, Check]

    def renamed(self, names: Mapping[str, str]) -> "Judged":
        if not names:
            return self
        return Judged(
            {names.get(name, name): state for name, state in self.states.items()},
            {names.get(name, name): kinds for name, kinds in self.kinds.items()},
            {names.get(name, name): check for name, check in self.explained.items()},
        )


def checks(record: Record) -> Judged:
    states = {name: grouping.check_word(check) for name, check in record.checks.items()}
    return Judged(states, _kinds(record.checks), record.checks)


def tests(record: Record) -> Judged:
    if not record.tests:
        return Judged({}, {}, {})
    states, listed = record.tests.outcomes(), record.tests.failures
    unlisted = [name for name, state in states.items() if state in FAILING_TESTS and name not in listed]
    kinds: dict[str, set[str]] = {name: {record.tests.kinds.get(name, "wrong")} for name in unlisted}
    if any(failure.known for failure in listed.values()):  # known ones are listed last, so the unlisted are known too
        states |= dict.fromkeys(unlisted, "known")
    for name, failure in listed.items():
        states[name] = "known" if failure.known else states.get(name, "failed")
    return Judged(states, kinds | _kinds(listed), listed)


def _kinds(judged: Mapping[str, Check]) -> dict[str, set[str]]:
    return {
        name: {case.outcome for case in grouping.failing_cases(check)} for name, check in judged.items() if not check.ok
    }


def effect(before: str, after: str, *, was_broken: bool = False) -> Effect:
    """`was_broken`: the base stage broke before it could report, so a failure that it lacks may be an old one."""
    if before in PASSING:
        return "changed" if after in PASSING else "regression"
    if before in FAILING:
        # Skipping or deleting a failing test does not fix it.
        return "fixed" if after in PASSING else "changed"
    if after not in FAILING:
        return "changed"
    if before == ABSENT and (was_broken or after == "known"):
        return "changed"
    return "regression"


def changes(stage: str, kind: Kind, base: Judged, new: Judged, *, was_broken: bool) -> Iterator[Change]:
    for name in {**new.states, **base.states}:
        before, after = base.states.get(name, ABSENT), new.states.get(name, ABSENT)
        if name in base.kinds and name in new.kinds and not new.kinds[name] <= base.kinds[name]:
            before, after = _with_kinds(before, base.kinds[name]), _with_kinds(after, new.kinds[name])
            yield Change("regression", stage, kind, name, before, after, _detail(new.explained.get(name)))
        elif before != after:
            moved = effect(before, after, was_broken=was_broken)
            yield Change(moved, stage, kind, name, before, after, _detail(new.explained.get(name)))


def _with_kinds(state: str, kinds: set[str]) -> str:
    return f"{state} ({', '.join(sorted(kinds))})"


def _detail(check: Check | None) -> str:
    if check is None:
        return ""
    return f"{check.detail} [known: {check.known}]".strip() if check.known else check.detail.strip()

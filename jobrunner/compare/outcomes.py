"""Checks and tests: what each move between their states means."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import get_args

from ..base.names import subject
from ..base.text import count
from ..records import grouping
from ..records.results import FAILING_TESTS, Check, Record
from . import cases
from .model import ABSENT, Case, CaseFate, Change, Effect, Kind, Standing

PASSING = frozenset({"ok", "passed", "flaky", "xpassed"})
FAILING = frozenset({"failed", "error", "known"})
_GRAVEST_FIRST = get_args(Standing)


@dataclass(frozen=True)
class Judged:
    """A record's checks, or its tests. `failing` has the cases of those that fail; `explained` holds the details."""

    record: Record
    states: dict[str, str]
    failing: dict[str, list[Case]]
    explained: Mapping[str, Check]

    def renamed(self, names: Mapping[str, str]) -> "Judged":
        if not names:
            return self
        return replace(
            self,
            states={names.get(name, name): state for name, state in self.states.items()},
            failing={names.get(name, name): failing for name, failing in self.failing.items()},
            explained={names.get(name, name): check for name, check in self.explained.items()},
        )

    def is_judged(self, name: str) -> bool:
        state = self.states.get(name)
        return state in PASSING or state in FAILING

    def has_passed(self, name: str, case: Case) -> bool:
        """Of a case that fails in another run, and not in this one. It may not have been run here."""
        if not (self.is_judged(name) and case.is_listed):
            return self.is_judged(name)
        data = self.explained[name].data if name in self.explained else {}
        if case.id and isinstance(data.get("passed"), str):
            return case.id in data["passed"].split()
        return self.record.has_judged_all and not (data.get("not_run") or self.record.cases_cut)

    def had_no_time_for(self, name: str) -> bool:
        """The check's subject had its basic cases, and the time ran out in the deeper ones."""
        if not (self.record.cases_cut and self.record.has_judged_all) or subject(name) not in self._subjects:
            return False
        return name not in self.explained or self.explained[name].data.get("unjudged") == "not run"

    @cached_property
    def _subjects(self) -> set[str]:
        return {subject(name) for name in self.states if self.is_judged(name)}


def checks(record: Record) -> Judged:
    states = {name: grouping.check_word(check) for name, check in record.checks.items()}
    return Judged(record, states, _failing(record.checks), record.checks)


def tests(record: Record) -> Judged:
    if not record.tests:
        return Judged(record, {}, {}, {})
    states, listed = record.tests.outcomes(), record.tests.failures
    unlisted = [name for name, state in states.items() if state in FAILING_TESTS and name not in listed]
    failing = {name: [Case(name, record.tests.kinds.get(name, "wrong"), {}, {})] for name in unlisted}
    if any(failure.known for failure in listed.values()):  # known ones are listed last, so the unlisted are known too
        states |= dict.fromkeys(unlisted, "known")
    for name, failure in listed.items():
        states[name] = "known" if failure.known else states.get(name, "failed")
    return Judged(record, states, failing | _failing(listed), listed)


def _failing(judged: Mapping[str, Check]) -> dict[str, list[Case]]:
    return {name: cases.of_check(name, check) for name, check in judged.items() if not check.ok}


class Moves:
    """Of a stage's checks, or its tests. Unless `base_saw_all`, the base may not have got to one that it lacks."""

    def __init__(self, stage: str, kind: Kind, base: Judged, new: Judged, *, base_saw_all: bool) -> None:
        self.stage, self.kind, self.base, self.new, self._base_saw_all = stage, kind, base, new, base_saw_all
        pairs = {name: cases.paired(base.failing.get(name, []), failing) for name, failing in new.failing.items()}
        again = [(old, case) for listed in pairs.values() for old, case in listed if old]
        baseline = cases.Baseline(base.failing, again, has_other_inputs=_seed(base.record) != _seed(new.record))
        #: By name, what became of each case that fails in the new run.
        self.fates = {
            name: [baseline.fate(case, old, has_passed=self._was_sound(name, case)) for old, case in listed]
            for name, listed in pairs.items()
        }

    def _was_sound(self, name: str, case: Case) -> bool:
        """A failing test that was added is new. The checker, though, adds checks when a fix lets it get further."""
        is_added = name not in self.base.states and self._base_saw_all and self.new.states[name] != "known"
        return self.base.has_passed(name, case) or (is_added and not case.is_listed)

    def is_mended(self, name: str, old: Case) -> bool:
        """Whether this failing case of the base was run again, and passed."""
        fates = self.fates.get(name, [])
        if any(fate.old is old for fate in fates) or (fates and not old.is_listed):
            return False
        # Without a list of the cases that passed, a new failure may have kept this case from being tried.
        may_be_hidden = not old.id and any(fate.standing == "new" for fate in fates)
        return self.new.has_passed(name, old) and not may_be_hidden

    def changes(self) -> Iterator[Change]:
        for name in {**self.new.states, **self.base.states}:
            before, after = self.base.states.get(name, ABSENT), self.new.states.get(name, ABSENT)
            if name in self.fates:
                yield from self._of_failing(name, before, after)
            elif before != after:
                effect, detail = self._effect(name, before, after)
                detail = detail or self._detail(name)
                yield Change(effect, self.stage, self.kind, name, before, after, detail, before in FAILING_TESTS)

    def _effect(self, name: str, before: str, after: str) -> tuple[Effect, str]:
        """Of one that does not fail now."""
        if before in PASSING:
            if self.new.had_no_time_for(name):
                return "not compared", "the time ran out before its cases"
            return ("changed" if after in PASSING else "regression"), ""
        if after not in PASSING:
            return "changed", ""  # skipping or deleting a failing test does not fix it
        if before not in FAILING:
            return ("changed" if before == ABSENT and self._base_saw_all else "newly judged"), ""
        if all(self.is_mended(name, old) for old in self.base.failing.get(name, [])):
            return "fixed", ""
        return "not compared", "cases that failed were not judged again"

    def _of_failing(self, name: str, before: str, after: str) -> Iterator[Change]:
        fates = self.fates[name]
        gravest = min(fates, key=lambda fate: _GRAVEST_FIRST.index(fate.standing))
        effect: Effect
        if gravest.is_regression:
            effect = "regression"
        elif gravest.standing == "newly judged" and after != "known":
            effect = "newly judged failure"
        elif gravest.standing in ("newly judged", "like an old one"):
            effect = "newly judged"
        elif gravest.standing == "not compared":
            effect = "not compared"
        elif before != after:
            effect = "changed"
        else:
            return
        detail = self._detail(name)
        if gravest.standing != "as before" and (before in FAILING or (before in PASSING and effect != "regression")):
            detail = _of_cases([fate for fate in fates if fate.standing == gravest.standing])
        had_failed = before in FAILING_TESTS
        if gravest.old and gravest.old.outcome != gravest.case.outcome:
            before, after = f"{before} ({gravest.old.outcome})", f"{after} ({gravest.case.outcome})"
        yield Change(effect, self.stage, self.kind, name, before, after, detail, had_failed)

    def _detail(self, name: str) -> str:
        check = self.new.explained.get(name)
        if check is None:
            return ""
        return f"{check.detail} [known: {check.known}]".strip() if check.known else check.detail.strip()


def _of_cases(alike: Sequence[CaseFate]) -> str:
    first = alike[0]
    if not first.case.is_listed or first.standing == "not compared":
        return first.why
    return f"{first.standing}: {first.described}" + (
        f" (and {count(len(alike) - 1, 'more case')})" if alike[1:] else ""
    )


def _seed(record: Record) -> object:
    params = record.settings.get("with")
    return params.get("seed", 0) if isinstance(params, dict) else 0

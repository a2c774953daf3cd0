"""Two runs, stage by stage."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ..base.text import count
from ..records import legacy
from ..records.results import Record, Results
from . import conditions, drift, faults, histories, metrics, outcomes, renames
from .model import ABSENT, FAILING_EFFECTS, Change, Comparison, Effect, Kind, Run


def compare(base: Run, new: Run, *, fail_on_change: bool = False) -> Comparison:
    found = Comparison(base, new, fail_on_change, conditions.differences(base.results, new.results))
    for name in {**new.results.stages, **base.results.stages}:
        _add_stage(found, name)
    found.changes = [*drift.changes(found.drifts), *found.changes, *_claims(base.results, new.results)]
    return found


def ran(record: Record | None) -> bool:
    return record is not None and not record.did_not_run


def is_left_out(record: Record | None) -> bool:
    """By --only or --skip. A stage that skips itself has started."""
    return record is not None and record.status == "skipped" and record.started is None


def reached_its_end(record: Record | None) -> bool:
    if record is None:
        return False
    has_evidence = bool(record.checks or record.metrics or record.tests)
    return record.status == "ok" or (record.status == "failed" and has_evidence)


def judged_less(base: Record, new: Record) -> bool:
    """The new run left unjudged a part that the base judged, or did not end as the base did."""
    if base.has_judged_all:
        return reached_its_end(base) and not new.has_judged_all
    if base.status not in ("incomplete", "failed") or base.ended_early or not (base.scope and new.scope):
        return False
    has_more = new.scope.planned - new.scope.judged > base.scope.planned - base.scope.judged
    return has_more or not new.scope.unjudged.keys() <= base.scope.unjudged.keys()


def _saw_all(record: Record, other: Record) -> bool:
    """What `other` has and this record lacks was not just left out or out of its reach."""
    is_as_wide = set(record.narrowing) <= set(other.narrowing)
    return reached_its_end(record) and not (record.scope and record.scope.unjudged) and is_as_wide


def _add_stage(found: Comparison, name: str) -> None:
    base, new = found.base.results.stages.get(name), found.new.results.stages.get(name)
    items = _add_evidence(found, name, base, new or Record())

    # The older script named its metrics otherwise, so that a name which is absent says nothing.
    names_line_up = legacy.is_converted(found.base.results) == legacy.is_converted(found.new.results)
    unreached = []
    if not _saw_all(new or Record(), base or Record()) or not names_line_up:
        unreached = [item for item in items if item.after == ABSENT]
        items = [item for item in items if item.after != ABSENT]
    if not ran(base) or not names_line_up:
        items = [item for item in items if item.before != ABSENT or item.effect in FAILING_EFFECTS]

    if change := _status_change(name, base, new, items, unreached, names_line_up):
        found.changes.append(change)
    elif ran(new):
        found.unchanged["stage"] += 1
    found.changes += items
    if base and new and ran(base) and ran(new):
        found.drifts += drift.of_stage(name, base, new, (found.base.label, found.new.label))
        found.drifts += histories.of_stage(name, base, new)


def _add_evidence(found: Comparison, stage: str, base: Record | None, new: Record) -> list[Change]:
    """Adds the stage's cases, faults and renames, and counts what is unchanged. Returns what changed."""
    base_saw_all = base is None or _saw_all(base, new)
    base = base or Record()
    old_tests, new_tests = outcomes.tests(base), outcomes.tests(new)
    renamed = renames.find(stage, old_tests.states, new_tests.states)
    new_names = {rename.before: rename.after for rename in renamed}
    every = [
        outcomes.Moves(stage, "check", outcomes.checks(base), outcomes.checks(new), base_saw_all=base_saw_all),
        outcomes.Moves(stage, "test", old_tests.renamed(new_names), new_tests, base_saw_all=base_saw_all),
    ]
    items = [*(change for moves in every for change in moves.changes()), *metrics.changes(stage, base, new)]

    reported: Counter[Kind] = Counter(
        {"check": len(new.checks), "test": len(new_tests.states), "metric": len(new.metrics)}
    )
    found.unchanged += reported - Counter(item.kind for item in items if item.after != ABSENT)
    found.renames += renamed
    found.cases[stage] = [fate for moves in every for fates in moves.fates.values() for fate in fates]
    found.faults += faults.fates(stage, every, new_names)
    return items


def _status_change(
    name: str,
    base: Record | None,
    new: Record | None,
    items: Sequence[Change],
    unreached: Sequence[Change],
    names_line_up: bool,
) -> Change | None:
    """`unreached` is what the base reported and the new run did not get to; it shares the stage's line."""
    before = base.status if base else ABSENT
    after = new.status if new else ABSENT
    has_lost_parts = bool(base and new and judged_less(base, new))
    if before == after and not unreached and not has_lost_parts:
        return None
    details = [new.reason] if new and new.reason else []
    if new and new.status == "failed" and new.scope and new.scope.unjudged:
        details = [new.scope.shortfall]
    details += new.narrowing if new else []
    if unreached:
        lost = ", ".join(count(amount, kind) for kind, amount in Counter(item.kind for item in unreached).items())
        details.append(f"{lost} of the base {'not reported' if names_line_up else 'named otherwise in the new run'}")
    lost_a_pass = names_line_up and any(item.effect == "regression" for item in unreached)

    effect: Effect = "changed"
    if is_left_out(new):
        effect = "not compared"
    elif lost_a_pass or has_lost_parts or _got_worse(base, new):
        effect = "regression"
    elif before == after:
        effect = "not compared"
    elif base and new and not base.went_wrong and (after == "ok" or new.went_wrong):
        is_told = any(item.effect in FAILING_EFFECTS for item in items)
        effect = "newly judged" if after == "ok" else "changed" if is_told else "newly judged failure"
    elif after == "ok" and base:
        # A failure that was deleted, left out or declared `known` turns a stage ok without mending anything.
        failures = (item for item in (*items, *unreached) if item.before.startswith(("failed", "error")))
        if hidden := sum(item.effect != "fixed" for item in failures):
            details.append(f"{count(hidden, 'failure')} now known, skipped or gone")
        else:
            effect = "fixed"
    return Change(effect, name, "stage", name, before, after, "; ".join(details))


def _got_worse(base: Record | None, new: Record | None) -> bool:
    if new is None:
        return ran(base)
    if base is None:
        return new.fails_the_job or new.status == "incomplete"
    if base.status == "ok":
        return new.status != "ok"
    if new.is_unfinished:
        return ran(base) and not base.is_unfinished
    if base.fails_the_job or base.status == new.status:
        return False
    return new.status in ("crashed", "timeout", "blocked") or (new.status == "incomplete" and not base.is_unfinished)


def _claims(base: Results, new: Results) -> Iterator[Change]:
    earlier = {(claim.stage, claim.claim): claim.verdict for claim in base.claims}
    for claim in new.claims:
        before = earlier.get((claim.stage, claim.claim), claim.verdict)
        if {before, claim.verdict} == {"holds", "fails"}:
            effect: Effect = "fixed" if claim.verdict == "holds" else "regression"
            yield Change(effect, claim.stage, "claim", claim.claim, before, claim.verdict, claim.measured or "")

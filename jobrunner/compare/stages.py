"""Two runs, stage by stage."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ..base.text import count
from ..records import legacy
from ..records.results import Record, Results
from . import conditions, drift, faults, histories, metrics, outcomes, renames
from .model import ABSENT, FAILING_EFFECTS, Change, Comparison, Effect, Kind, Run
from .reach import is_left_out, judged_less, ran, saw_all


def compare(base: Run, new: Run, *, fail_on_change: bool = False) -> Comparison:
    found = Comparison(base, new, fail_on_change, conditions.differences(base.results, new.results))
    for name in {**new.results.stages, **base.results.stages}:
        _add_stage(found, name)
    found.faults.sort(key=lambda each: (bool(each.fault.known), each.fault.rank))
    found.changes = [*drift.changes(found.drifts), *found.changes, *_claims(base.results, new.results)]
    return found


def _add_stage(found: Comparison, name: str) -> None:
    base, new = found.base.results.stages.get(name), found.new.results.stages.get(name)
    items = _add_evidence(found, name, base, new or Record())

    # The older script named its metrics otherwise, so that a name which is absent says nothing.
    names_line_up = legacy.is_converted(found.base.results) == legacy.is_converted(found.new.results)
    unreached = []
    if not saw_all(new or Record(), base or Record()) or not names_line_up:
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
    base_saw_all = base is None or saw_all(base, new)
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
    details = [*dict.fromkeys((new.reason, new.shortfall)), *new.narrowing] if new else []
    if unreached:
        lost = ", ".join(count(amount, kind) for kind, amount in Counter(item.kind for item in unreached).items())
        details.append(f"{lost} of the base {'not reported' if names_line_up else 'named otherwise in the new run'}")
    lost_a_pass = names_line_up and any(item.effect == "regression" for item in unreached)
    effects = {item.effect for item in items}

    effect: Effect = "changed"
    if is_left_out(new):
        effect = "not compared"
    elif lost_a_pass or has_lost_parts:
        effect = "regression"
    elif before == after:
        effect = "not compared"
    elif base and after == "failed" and "newly judged failure" in effects and "regression" not in effects:
        pass  # that failure fails the comparison, and is no regression
    elif _got_worse(base, new):
        effect = "regression"
    elif base and new and not base.went_wrong:
        if after == "ok":
            effect = "newly judged"
        elif new.went_wrong and effects.isdisjoint(FAILING_EFFECTS):
            effect = "newly judged failure"
    elif base and after == "ok":
        # A failure that was deleted, left out or declared `known` turns a stage ok without mending anything.
        failures = (item for item in (*items, *unreached) if item.had_failed)
        if hidden := sum(item.effect != "fixed" for item in failures):
            details.append(f"{count(hidden, 'failure')} now known, skipped or gone")
        else:
            effect = "fixed"
    return Change(effect, name, "stage", name, before, after, "; ".join(filter(None, details)))


def _got_worse(base: Record | None, new: Record | None) -> bool:
    if new is None:
        return ran(base)
    if base is None:
        return new.fails_the_job or new.status == "incomplete"
    if base.status == "ok":
        return new.status != "ok"
    if new.is_unfinished:
        return ran(base) and not base.is_unfinished
    if base.fails_the_job:
        return False
    return new.status in ("crashed", "timeout", "blocked") or (new.status == "incomplete" and not base.is_unfinished)


def _claims(base: Results, new: Results) -> Iterator[Change]:
    earlier = {(claim.stage, claim.claim): claim.verdict for claim in base.claims}
    for claim in new.claims:
        before = earlier.get((claim.stage, claim.claim), claim.verdict)
        if {before, claim.verdict} == {"holds", "fails"}:
            effect: Effect = "fixed" if claim.verdict == "holds" else "regression"
            yield Change(effect, claim.stage, "claim", claim.claim, before, claim.verdict, claim.measured or "")

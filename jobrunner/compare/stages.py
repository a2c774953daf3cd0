"""Two runs, stage by stage."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ..base.text import count
from ..records import legacy
from ..records.results import Record, Results
from . import conditions, drift, faults, metrics, outcomes, renames
from .model import ABSENT, Change, Comparison, Effect, Kind, Run


def compare(base: Run, new: Run) -> Comparison:
    found = Comparison(base, new, conditions.differences(base.results, new.results))
    for name in {**new.results.stages, **base.results.stages}:
        _add_stage(found, name)
    found.changes += _claims(base.results, new.results)
    found.changes += drift.changes(found.drifts)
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


def _add_stage(found: Comparison, name: str) -> None:
    base, new = found.base.results.stages.get(name), found.new.results.stages.get(name)
    items = _add_evidence(found, name, base or Record(), new or Record())

    # The older script named its metrics otherwise, so that a name which is absent says nothing.
    names_line_up = legacy.is_converted(found.base.results) == legacy.is_converted(found.new.results)
    unreached = []
    if not reached_its_end(new) or not names_line_up:
        unreached = [item for item in items if item.after == ABSENT]
        items = [item for item in items if item.after != ABSENT]
    if not ran(base) or not names_line_up:
        items = [item for item in items if item.before != ABSENT or item.effect == "regression"]

    if change := _status_change(name, base, new, items, unreached, names_line_up):
        found.changes.append(change)
    elif ran(new):
        found.unchanged["stage"] += 1
    found.changes += items
    if base and new and ran(base) and ran(new):
        found.drifts += drift.of_stage(name, base, new, (found.base.label, found.new.label))


def _add_evidence(found: Comparison, stage: str, base: Record, new: Record) -> list[Change]:
    """Adds the stage's faults and renames, and counts what is unchanged. Returns what changed."""
    old_checks, new_checks = outcomes.checks(base), outcomes.checks(new)
    old_tests, new_tests = outcomes.tests(base), outcomes.tests(new)
    renamed = renames.find(stage, old_tests.states, new_tests.states)
    new_names = {rename.before: rename.after for rename in renamed}
    old_tests = old_tests.renamed(new_names)

    was_broken = base.fails_the_job and not reached_its_end(base)
    items = [
        *outcomes.changes(stage, "check", old_checks, new_checks, was_broken=was_broken),
        *outcomes.changes(stage, "test", old_tests, new_tests, was_broken=was_broken),
        *metrics.changes(stage, base, new),
    ]
    states = old_checks.states | old_tests.states, new_checks.states | new_tests.states
    fates = faults.fates(stage, base, new, new_names, states, items)

    reported: Counter[Kind] = Counter(
        {"check": len(new.checks), "test": len(new_tests.states), "metric": len(new.metrics)}
    )
    found.unchanged += reported - Counter(item.kind for item in items if item.after != ABSENT)
    found.renames += renamed
    found.faults += fates
    return faults.without_old_faults(fates, items) + faults.hidden_regressions(fates, items)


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
    if before == after and not unreached:
        return None
    details = [new.reason] if new and new.reason else []
    if unreached:
        lost = ", ".join(count(amount, kind) for kind, amount in Counter(item.kind for item in unreached).items())
        details.append(f"{lost} of the base {'not reported' if names_line_up else 'named otherwise in the new run'}")
    lost_a_pass = names_line_up and any(item.effect == "regression" for item in unreached)

    effect: Effect = "changed"
    if is_left_out(new):
        effect = "not compared"
    elif lost_a_pass or _got_worse(base, new):
        effect = "regression"
    elif after == "ok" and base and base.fails_the_job:
        # A failure that was deleted, skipped or declared `known` turns a stage ok without mending anything.
        hidden = sum(item.before.startswith(("failed", "error")) and item.effect != "fixed" for item in items)
        if hidden:
            details.append(f"{count(hidden, 'failure')} now known, skipped or gone")
        else:
            effect = "fixed"
    elif is_left_out(base) or before == after:
        effect = "not compared"
    return Change(effect, name, "stage", name, before, after, "; ".join(details))


def _got_worse(base: Record | None, new: Record | None) -> bool:
    if new is None:
        return ran(base)
    if base is None:
        return new.fails_the_job
    if base.status == "ok":
        return new.status != "ok"
    if new.fails_the_job:
        return not base.fails_the_job
    return new.is_unfinished and ran(base) and not base.is_unfinished


def _claims(base: Results, new: Results) -> Iterator[Change]:
    earlier = {(claim.stage, claim.claim): claim.verdict for claim in base.claims}
    for claim in new.claims:
        before = earlier.get((claim.stage, claim.claim), claim.verdict)
        if {before, claim.verdict} == {"holds", "fails"}:
            effect: Effect = "fixed" if claim.verdict == "holds" else "regression"
            yield Change(effect, claim.stage, "claim", claim.claim, before, claim.verdict, claim.measured or "")

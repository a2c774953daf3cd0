"""Two runs, stage by stage."""

from collections import Counter
from collections.abc import Iterator

from ..base.text import count
from ..records import legacy
from ..records.results import Record, Results
from . import conditions, metrics, outcomes
from .model import ABSENT, Change, Comparison, Effect, Kind, Run

_NOT_RUN = ("blocked", "skipped", "pending")
_BROKEN = ("failed", "crashed", "timeout", "blocked")
_UNFINISHED = ("interrupted", "running", "pending")


def compare(base: Run, new: Run) -> Comparison:
    found = Comparison(base, new, conditions.differences(base.results, new.results))
    names_line_up = legacy.is_converted(base.results) == legacy.is_converted(new.results)
    for name in {**new.results.stages, **base.results.stages}:
        before, after = base.results.stages.get(name), new.results.stages.get(name)
        items, unchanged = _items(name, before or Record(), after or Record())
        found.unchanged += unchanged
        folded = []
        if not reached_its_end(after) or not names_line_up:
            folded = [item for item in items if item.after == ABSENT]
            items = [item for item in items if item.after != ABSENT]
        if not ran(before) or not names_line_up:
            items = [item for item in items if item.before != ABSENT or item.effect == "regression"]
        if change := _stage(name, before, after, items, folded, names_line_up):
            found.changes.append(change)
        elif ran(after):
            found.unchanged["stage"] += 1
        found.changes += items
    found.changes += _claims(base.results, new.results)
    return found


def ran(record: Record | None) -> bool:
    return record is not None and record.status not in _NOT_RUN


def is_left_out(record: Record | None) -> bool:
    """By --only or --skip. A stage that skips itself has started."""
    return record is not None and record.status == "skipped" and record.started is None


def reached_its_end(record: Record | None) -> bool:
    if record is None:
        return False
    return record.status == "ok" or (record.status == "failed" and _has_evidence(record))


def _has_evidence(record: Record) -> bool:
    return bool(record.checks or record.metrics or record.tests)


def _items(stage: str, base: Record, new: Record) -> tuple[list[Change], Counter[Kind]]:
    was_broken = base.status in _BROKEN and not reached_its_end(base)
    tests, failures = outcomes.test_states(new), new.tests.failures if new.tests else {}
    items = [
        *outcomes.changes(
            stage, "check", outcomes.check_states(base), outcomes.check_states(new), new.checks, was_broken=was_broken
        ),
        *outcomes.changes(stage, "test", outcomes.test_states(base), tests, failures, was_broken=was_broken),
        *metrics.changes(stage, base, new),
    ]
    reported: Counter[Kind] = Counter({"check": len(new.checks), "test": len(tests), "metric": len(new.metrics)})
    return items, reported - Counter(item.kind for item in items if item.after != ABSENT)


def _stage(
    name: str, base: Record | None, new: Record | None, items: list[Change], folded: list[Change], names_line_up: bool
) -> Change | None:
    """`folded` is what the base reported and the new run did not get to; it shares the stage's line."""
    before, after = base.status if base else ABSENT, new.status if new else ABSENT
    if before == after and not folded:
        return None
    details = [new.reason] if new and new.reason else []
    if folded:
        lost = ", ".join(count(amount, kind) for kind, amount in Counter(item.kind for item in folded).items())
        details.append(f"{lost} of the base {'not reported' if names_line_up else 'named otherwise in the new run'}")

    effect: Effect = "changed"
    if is_left_out(new):
        effect = "not compared"
    elif (
        before == "ok" != after
        or (new is None and ran(base))
        or (after in _BROKEN and before not in _BROKEN)
        or (after in _UNFINISHED and ran(base) and before not in _UNFINISHED)
        or (names_line_up and any(item.effect == "regression" for item in folded))
    ):
        effect = "regression"
    elif after == "ok" and before in _BROKEN:
        # A failure that was deleted, skipped or declared `known` turns a stage ok without mending anything.
        hidden = sum(item.before in ("failed", "error") and item.effect != "fixed" for item in items)
        effect = "changed" if hidden else "fixed"
        details += [f"{count(hidden, 'failure')} now known, skipped or gone"] if hidden else []
    elif is_left_out(base) or before == after:
        effect = "not compared"
    return Change(effect, name, "stage", name, before, after, "; ".join(details))


def _claims(base: Results, new: Results) -> Iterator[Change]:
    earlier = {(claim.stage, claim.claim): claim.verdict for claim in base.claims}
    for claim in new.claims:
        before = earlier.get((claim.stage, claim.claim), claim.verdict)
        if {before, claim.verdict} == {"holds", "fails"}:
            effect: Effect = "fixed" if claim.verdict == "holds" else "regression"
            yield Change(effect, claim.stage, "claim", claim.claim, before, claim.verdict, claim.measured or "")

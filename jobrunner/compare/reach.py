"""How far a stage got in one run, and whether it got less far than in another."""

from ..records.results import Record


def ran(record: Record | None) -> bool:
    return record is not None and not record.did_not_run


def is_left_out(record: Record | None) -> bool:
    """By --only or --skip. A stage that skips itself has started."""
    return record is not None and record.status == "skipped" and record.started is None


def reached_its_end(record: Record) -> bool:
    has_evidence = bool(record.checks or record.metrics or record.tests)
    return record.status == "ok" or (record.status == "failed" and has_evidence)


def saw_all(record: Record, other: Record) -> bool:
    """What `other` has and this record lacks was neither left out nor out of its reach."""
    return reached_its_end(record) and not record.shortfall and set(record.narrowing) <= set(other.narrowing)


def judged_less(base: Record, new: Record) -> bool:
    """The new run left unjudged a part that the base judged, or broke off where the base came to its end."""
    if base.has_judged_all:
        return reached_its_end(base) and not new.has_judged_all
    if base.status not in ("incomplete", "failed") or base.ended_early or not (base.scope and new.scope):
        return False
    has_more = new.scope.planned - new.scope.judged > base.scope.planned - base.scope.judged
    return has_more or not new.scope.unjudged.keys() <= base.scope.unjudged.keys()

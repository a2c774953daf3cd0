"""Whether a job that was run again came out the same. Here a change for the better is a difference too."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..base.paths import without_paths
from ..base.text import some
from ..records import grouping
from ..records.metrics import Metric
from ..records.results import CHECKER_STAGES, ClaimRecord, Record, Results
from . import conditions, histories, metrics, outcomes, timings
from .drift import amount
from .model import ABSENT, Change, Comparison, Drift, Run
from .stages import compare

#: How far a metric without a tolerance may move: with the same torch on the same hardware, and otherwise.
ROUNDING, ROUNDING_ELSEWHERE = "0.0001%", "0.1%"
# These give a tolerance to each figure that they expect again.
_KNOW_THEIR_FIGURES = ("scan", "memory", "train")


class Mismatch(NamedTuple):
    stage: str
    what: str
    detail: str


@dataclass(frozen=True)
class Reproduction:
    """`comparison` is of the stages that were run again, and `drifts` has how their numbers moved."""

    comparison: Comparison
    mismatches: list[Mismatch]
    drifts: list[Drift]
    claims: list[tuple[ClaimRecord, ClaimRecord | None]]
    left_out: list[str]
    is_same_machine: bool

    @property
    def is_same(self) -> bool:
        return not self.mismatches


def judge(recorded: Results, again: Results, stages: Collection[str]) -> Reproduction:
    then, now = Run("then", _only(recorded, stages)), Run("now", _only(again, stages))
    forward, backward = compare(then, now), compare(now, then)
    mismatches: list[Mismatch] = []
    drifts = [drift for drift in forward.drifts if not drift.is_metric]
    pairs = {name: (record, now.results.stages[name]) for name, record in then.results.stages.items()}
    for name, (before, after) in pairs.items():
        mismatches += _ending(name, before, after)
        if before.started and after.started:
            mismatches += [*_inputs(name, before, after), *_faults(name, before, after)]
            mismatches += _checks(name, before, after, forward, backward)
            drifts += _metrics(name, before, after)
    for drift in drifts:
        if drift.state == "changed" or (drift.is_metric and drift.state == "not comparable"):
            kind = "metric" if drift.is_metric else "numbers of"
            mismatches.append(Mismatch(drift.stage, f"{kind} {drift.subject}", _moved(drift)))
    # The job is the same, so its claims are in the same order.
    later = dict(enumerate(again.claims))
    claims = [(claim, later.get(at) if claim.stage in stages else None) for at, claim in enumerate(recorded.claims)]
    for old, new in claims:
        if old.stage in stages and old.verdict != (verdict := new.verdict if new else ABSENT):
            mismatches.append(Mismatch(old.stage, f"claim {old.claim}", f"{old.verdict} → {verdict}"))
    left_out = [name for name in recorded.stages if name not in stages]
    is_same_machine = all(_is_same_machine(*pair) for pair in pairs.values() if pair[0].started and pair[1].started)
    return Reproduction(forward, mismatches, drifts, claims, left_out, is_same_machine)


def _only(results: Results, stages: Collection[str]) -> Results:
    return results.model_copy(update={"stages": {name: results.stages[name] for name in stages}})


def _is_same_machine(before: Record, after: Record) -> bool:
    return before.machine == after.machine and conditions.same_hardware(before, after)


def _ending(stage: str, before: Record, after: Record) -> Iterator[Mismatch]:
    if before.status != after.status:
        yield Mismatch(
            stage, "status", f"{before.status} → {after.status}" + (f": {after.reason}" * bool(after.reason))
        )
    elif before.went_wrong and _cause(before) != _cause(after):
        yield Mismatch(stage, "cause", f"{before.reason} → {after.reason}")
    elif before.unjudged.keys() != after.unjudged.keys():
        yield Mismatch(stage, "not judged", f"{_listed(before.unjudged)} → {_listed(after.unjudged)}")


def _listed(names: Collection[str]) -> str:
    return some(list(names)) or "nothing"


def _cause(record: Record) -> object:
    """Why it went wrong besides its faults, without the paths and numbers that differ from run to run."""
    if record.only_faults or record.status == "timeout":
        return None
    words = re.sub(r"0x[0-9a-f]+|[\d.,]+", "", without_paths(record.reason or ""))
    return record.exit_code, record.signal, words


def _inputs(stage: str, before: Record, after: Record) -> Iterator[Mismatch]:
    """An address in the job's code, or one without a pin, may have led to other content."""
    old, new = (conditions.data_digest(record) for record in (before, after))
    if old and new and old != new:
        yield Mismatch(stage, "data", f"sha256 {old} → {new}")
    old_files, new_files = (_digests_by_name(record) for record in (before, after))
    for name in sorted(old_files.keys() & new_files.keys()):
        if old_files[name].isdisjoint(new_files[name]):
            yield Mismatch(stage, f"file {name}", "it read one of this name with other content")


def _digests_by_name(record: Record) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for name, used in record.recipe.files.items() if record.recipe else ():
        if used.kind in ("code", "data") and not used.is_doubtful:
            found.setdefault(os.path.basename(name), set()).add(used.digest)
    return found


def _faults(stage: str, before: Record, after: Record) -> Iterator[Mismatch]:
    old, new = ({fault.key: fault for fault in grouping.faults(record)} for record in (before, after))
    yield from (Mismatch(stage, "fault gone", fault.title) for key, fault in old.items() if key not in new)
    yield from (Mismatch(stage, "new fault", fault.title) for key, fault in new.items() if key not in old)


def _checks(stage: str, before: Record, after: Record, forward: Comparison, backward: Comparison) -> Iterator[Mismatch]:
    """A failure that has shrunk shows as one that has grown when the runs change places."""
    is_cut = bool(before.cases_cut or after.cases_cut)
    changes = [change for change in _of_checks(forward, stage) if _counts(change, is_cut)]
    named = {change.name for change in changes}
    for change in changes:
        move = f"{change.before} → {change.after}"
        yield Mismatch(stage, f"{change.kind} {change.name}", f"{move}: {change.detail}" if change.detail else move)
    for change in _of_checks(backward, stage):
        if change.effect == "regression" and change.name not in named and _counts(change, is_cut):
            yield Mismatch(stage, f"{change.kind} {change.name}", "it fails in fewer cases, or by less")


def _of_checks(comparison: Comparison, stage: str) -> Sequence[Change]:
    return [change for change in comparison.changes if change.stage == stage and change.kind in ("check", "test")]


def _counts(change: Change, is_cut: bool) -> bool:
    """How many of its deeper cases the checker reaches depends on the time that it has."""
    states = {change.before, change.after}
    if states <= outcomes.PASSING or (len(states) == 1 and change.effect != "regression"):
        return False
    return not (is_cut and states & {ABSENT, "unjudged"})


def _metrics(stage: str, before: Record, after: Record) -> Iterator[Drift]:
    rounding = ROUNDING if _is_same_machine(before, after) else ROUNDING_ELSEWHERE
    for name in {**before.metrics, **after.metrics}:
        old, new = before.metrics.get(name), after.metrics.get(name)
        given = [metric for metric in (old, new) if metric]
        if not all(_should_repeat(name, metric, before) for metric in given):
            continue
        are_counts = all(metric.value % 1 == 0 for metric in given) and not any(metric.history for metric in given)
        stated = (metric.tolerance for metric in given if metric.tolerance is not None)  # the record's first
        tolerance = next(stated, 0.0 if are_counts else rounding)
        state, size, detail = histories.between(old, new and new.model_copy(update={"tolerance": tolerance}))
        yield Drift(stage, name, state, {}, size, detail, is_metric=True)


def _should_repeat(name: str, metric: Metric, record: Record) -> bool:
    if timings.is_timing(metric) or (record.uses in CHECKER_STAGES and metrics.is_first_call_error(name)):
        return False
    return metric.tolerance is not None or record.uses not in _KNOW_THEIR_FIGURES


def _moved(drift: Drift) -> str:
    return drift.detail if drift.is_metric else f"{amount(drift.size)} {drift.detail}"

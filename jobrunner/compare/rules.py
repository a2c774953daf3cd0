"""`compare --set`: another direction or tolerance for some metrics, spelled as for `run`."""

from collections.abc import Sequence

from ..base import patterns, quantities
from ..base.errors import UserError, suggest
from ..records.results import Results


def apply(assignment: str, runs: Sequence[Results]) -> None:
    key, _, typed = assignment.rpartition("=")
    place, _, rule = key.rpartition(".")
    stage_pattern, found, pattern = place.partition(".metrics.")
    if not found or rule not in ("tolerance", "better"):
        raise UserError(f"--set {assignment}: write STAGE.metrics.NAME.tolerance=5% or STAGE.metrics.NAME.better=lower")
    if rule == "better" and typed not in ("lower", "higher"):
        raise UserError(f"--set {assignment}: better is lower or higher")
    try:
        value = quantities.tolerance(typed) if rule == "tolerance" else typed
    except ValueError as error:
        raise UserError(f"--set {assignment}: {error}") from None

    every = [
        (stage, name, metric)
        for results in runs
        for stage, record in results.stages.items()
        for name, metric in record.metrics.items()
    ]
    chosen = [
        metric
        for stage, name, metric in every
        if patterns.matches(stage, stage_pattern) and patterns.matches(name, pattern)
    ]
    if not chosen:
        places = dict.fromkeys(f"{stage}.metrics.{name}" for stage, name, _ in every)
        raise UserError(f"--set {assignment}: no run has this metric; {suggest(place, places)}")
    for metric in chosen:
        setattr(metric, rule, value)

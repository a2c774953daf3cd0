"""`compare --set`: another rule for some metrics, spelled as for `run`."""

from collections.abc import Sequence

from ..base import patterns, quantities
from ..base.errors import UserError, suggest
from ..records.results import Results

_CHOICES: dict[str, dict[str, object]] = {
    "better": {"lower": "lower", "higher": "higher"},
    "timing": {"true": True, "false": False},
}


def apply(assignment: str, runs: Sequence[Results]) -> None:
    key, _, typed = assignment.rpartition("=")
    place, _, rule = key.rpartition(".")
    stage_pattern, found, pattern = place.partition(".metrics.")
    if not found or rule not in ("tolerance", *_CHOICES):
        raise UserError(f"--set {assignment}: write STAGE.metrics.NAME.tolerance=5%, .better=lower or .timing=true")
    if rule in _CHOICES and typed not in _CHOICES[rule]:
        raise UserError(f"--set {assignment}: {rule} is {' or '.join(_CHOICES[rule])}")
    try:
        value = quantities.tolerance(typed) if rule == "tolerance" else _CHOICES[rule][typed]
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

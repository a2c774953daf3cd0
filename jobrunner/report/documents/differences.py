"""A diff stage's modules in the model's order, each with its own difference beside its limit."""

import math
from collections.abc import Iterator

from ...base.text import count, share
from ...records.results import Check, Record
from ..blocks import Block, Facts, Figure, Fold, Paragraph, Span, Strip, Table, Text, Tone

_PHASES = ("input", "weights", "forward", "backward", "update")
_DRAWN = {"forward": "Forward pass", "backward": "Backward pass", "update": "Optimizer's step"}
_TONES: dict[str, Tone] = {"failed": "bad", "known": "warn", "unjudged": "warn", "passed": "plain"}
_LEGEND = "A bar is a difference and a line its limit, on a log scale. A red one fails, if only in some elements."
_UNFOLDED_ROWS = 40

_Checks = dict[str, Check]


def of_stage(_name: str, record: Record) -> Iterator[Block]:
    by_phase: dict[str, _Checks] = {phase: {} for phase in _PHASES}
    modules: dict[str, None] = {}
    for name, check in record.checks.items() if record.uses == "diff" else ():
        phase, _, module = name.partition("/")
        if phase in by_phase:
            by_phase[phase][module], modules[module] = check, None
    yield from (_strip(title, by_phase[phase]) for phase, title in _DRAWN.items() if by_phase[phase])
    by_phase = {phase: checks for phase, checks in by_phase.items() if any(map(_differs, checks.values()))}
    differing = [each for each in modules if any(_differs(checks.get(each)) for checks in by_phase.values())]
    rows = [[module, *(_cell(checks.get(module)) for checks in by_phase.values())] for module in differing]
    listing = Table(("Module", *by_phase), rows, "differences", needs_labels=True)
    yield Fold(
        f"Those that differ at all, each at its worst over the steps ({len(rows):,})",
        [listing],
        is_open=len(rows) <= _UNFOLDED_ROWS,
    )
    if identical := len(modules) - len(differing):
        yield Paragraph(Span(f"{count(identical, 'other module')} gave the same bits on both sides.", "muted"))


def _figure(check: Check, name: str) -> float:
    """Infinity is stored as text."""
    return float(check.data.get(name, 0))


def _differs(check: Check | None) -> bool:
    return check is not None and (check.state != "passed" or _figure(check, "error") > 0)


def _cell(check: Check | None) -> Text:
    if check is None:
        return ""
    if not _differs(check):
        return Span("identical", "muted")
    error, allowed = _figure(check, "error"), _figure(check, "allowed")
    is_told_by_its_size = 0 < error < math.inf and 0 < allowed < math.inf and check.ok == (error <= allowed)
    if not is_told_by_its_size or check.state == "unjudged":
        return Span(check.detail, tone=_TONES[check.state])
    return [Span(share(error), tone=_TONES[check.state]), Span(f", limit {share(allowed)}", "muted")]


def _strip(title: str, checks: _Checks) -> Figure:
    """A failure that no size describes is infinite. The table that follows says the same in words."""
    columns = [
        (
            f"{module}: {check.detail}",
            _figure(check, "error") or (0 if check.ok else math.inf),
            _figure(check, "allowed"),
            _TONES[check.state],
        )
        for module, check in checks.items()
    ]
    legend = f"{count(len(columns), 'module')} in order. {_LEGEND}"
    return Figure(title, legend, Strip(columns), Facts([]))

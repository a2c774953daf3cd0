"""A diff stage's modules in the model's order, each with its own difference beside its limit."""

import math
from xml.etree.ElementTree import Element

from ...base.markup import Node, tag
from ...base.text import count, share
from ...records.results import Check, Record
from .parts import fold, table

_PHASES = ("input", "weights", "forward", "backward", "update")
_DRAWN = {"forward": "Forward pass", "backward": "Backward pass", "update": "Optimizer's step"}
_TONES = {"failed": "bad", "known": "warn", "unjudged": "warn", "passed": "plain"}
_FEWEST_DECADES, _UNFOLDED_ROWS = 3, 40

_Checks = dict[str, Check]


def of_stage(record: Record) -> Node:
    if record.uses != "diff":
        return None
    by_phase: dict[str, _Checks] = {phase: {} for phase in _PHASES}
    modules = list(dict.fromkeys(name.partition("/")[2] for name in record.checks if name.startswith(_PHASES)))
    for name, check in record.checks.items():
        phase, _, module = name.partition("/")
        if phase in by_phase:
            by_phase[phase][module] = check
    by_phase = {phase: checks for phase, checks in by_phase.items() if checks}
    if not by_phase:
        return None
    differing = [each for each in modules if any(_differs(checks.get(each)) for checks in by_phase.values())]
    strips = [_strip(title, by_phase[phase]) for phase, title in _DRAWN.items() if phase in by_phase]
    by_phase = {phase: checks for phase, checks in by_phase.items() if any(map(_differs, checks.values()))}
    rows = [[module, *(_cell(checks.get(module)) for checks in by_phase.values())] for module in differing]
    listing = table("differences.labelled", ("Module", *by_phase), rows)
    legend = "Each bar is a module's own difference, from the first module to the last. The line above it is its limit."
    identical = f"{count(len(modules) - len(differing), 'other module')} gave the same bits on both sides."
    return [
        tag("p.muted", legend),
        strips,
        fold(f"Those that differ at all ({len(rows):,})", listing, is_open=len(rows) <= _UNFOLDED_ROWS)
        if rows
        else None,
        tag("p.muted", identical) if len(differing) < len(modules) else None,
    ]


def _figure(check: Check, name: str) -> float:
    """Infinity is stored as text."""
    return float(check.data.get(name, 0))


def _differs(check: Check | None) -> bool:
    return check is not None and (check.state != "passed" or _figure(check, "error") > 0)


def _cell(check: Check | None) -> Node:
    if check is None:
        return None
    if not _differs(check):
        return tag("span.muted", "identical")
    error, allowed = _figure(check, "error"), _figure(check, "allowed")
    is_told_by_its_size = 0 < error < math.inf and 0 < allowed < math.inf and check.ok == (error <= allowed)
    if not is_told_by_its_size or check.state == "unjudged":
        return tag(f"span.difference.{_TONES[check.state]}", check.detail)
    figures = [
        tag(f"span.difference.{_TONES[check.state]}", share(error)),
        tag("span.muted", f", limit {share(allowed)}"),
    ]
    return tag("span", figures, title=check.detail)


def _strip(title: str, checks: _Checks) -> Element:
    """On a log scale. A failure that no size describes fills its column."""
    sizes = [
        size for check in checks.values() for name in ("error", "allowed") if 0 < (size := _figure(check, name)) < 1e9
    ]
    top = math.ceil(math.log10(max(sizes, default=1)) + 0.01)
    bottom = min(top - _FEWEST_DECADES, max(top - 8, math.floor(math.log10(min(sizes, default=1)))))

    def height(size: float) -> str:
        return f"{min(1, max(0, (math.log10(size) - bottom) / (top - bottom))) if size else 0:.1%}"

    columns = []
    for module, check in checks.items():
        error, allowed = _figure(check, "error") or (0 if check.ok else math.inf), _figure(check, "allowed")
        bar = tag("i", style=f"height:{height(error)}") if error else None
        limit = tag("b", style=f"bottom:{height(allowed)}") if allowed else None
        columns.append(tag(f"span.{_TONES[check.state]}", bar, limit, title=f"{module}: {check.detail}"))
    scale = [tag("span", share(10.0**exponent)) for exponent in (top, bottom)]
    caption = tag("figcaption", tag("b", title), tag("span.muted", f"{count(len(columns), 'module')}, log scale"))
    return tag("figure.strip", caption, tag("div.scale", scale), tag("div.columns", columns))

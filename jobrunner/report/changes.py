"""A comparison in words and rows, the same for every format."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ..base.names import family
from ..base.text import count, one_line
from ..compare import Change, Comparison
from ..compare.model import ABSENT, Effect
from ..compare.outcomes import FAILING

DIFFERENCES = "Differs besides the upstream"
CHANGE_COLUMNS = ("Stage", "What", "Change", "Detail")
DIFFERENCE_COLUMNS = ("What", "Change", "In")


class Section(NamedTuple):
    effect: Effect
    title: str
    rows: list[list[str]]
    is_minor: bool


def pair(comparison: Comparison) -> str:
    return f"{comparison.base.label} → {comparison.new.label}"


def verdict(comparison: Comparison) -> str:
    """Says what a clean result leaves out."""
    effects = Counter(change.effect for change in comparison.changes)
    parts = [count(effects["regression"], "regression") if effects["regression"] else "no regression"]
    if gone := sum(map(_is_gone, comparison.having("regression"))):
        parts[0] += f" ({gone:,} by being gone)"
    parts += [f"{effects[effect]:,} {effect}" for effect in ("fixed", "better", "not compared") if effects[effect]]
    new = comparison.new.results
    if failing := sum(
        record.status in ("failed", "crashed", "timeout") and comparison.base.results.stages[name].status != "ok"
        for name, record in new.stages.items()
        if name in comparison.base.results.stages and not effects["regression"]
    ):
        parts.append(f"{count(failing, 'stage')} still failing")
    if stale := sum(record.stale for results in (comparison.base.results, new) for record in results.stages.values()):
        parts.append(count(stale, "stale record"))
    if new.status not in ("ok", "failed"):
        parts.append("the new run is unfinished")
    if comparison.differences:
        parts.append(f"{count(len(comparison.differences), 'difference')} besides the upstream")
    return ", ".join(parts)


def unchanged(comparison: Comparison) -> str:
    same = comparison.unchanged
    listed = ", ".join(count(same[kind], kind) for kind in ("stage", "check", "test", "metric") if same[kind])
    return f"Unchanged or within tolerance: {listed or 'nothing'}."


def difference_rows(comparison: Comparison) -> list[list[str]]:
    stages = len(comparison.new.results.stages)
    return [
        [
            one_line(what, 100),
            f"{one_line(before, 160)} → {one_line(after, 160)}",
            "every stage" if not names or len(names) == stages > 1 else one_line(", ".join(names), 100),
        ]
        for what, before, after, names in comparison.differences
    ]


def sections(comparison: Comparison, *, most: int, alike: int) -> list[Section]:
    """Each lists `alike` changes of a family and about `most` of a stage, and counts the rest.

    What is gone or new has sections of its own, so that a reorganised suite cannot bury one real failure.
    """
    regressions, changed = comparison.having("regression"), comparison.having("changed")
    parts: list[tuple[Effect, str, list[Change], int]] = [
        ("regression", "Regressions", [change for change in regressions if not _is_gone(change)], most),
        ("regression", "Regressions: passed before, now gone", list(filter(_is_gone, regressions)), most // 4),
        ("fixed", "Fixed", comparison.having("fixed"), most),
        ("better", "Better", comparison.having("better"), most // 4),
        ("changed", "Changed", [change for change in changed if not _is_added(change)], most // 4),
        ("changed", "New, and not failing", list(filter(_is_added, changed)), most // 16),
        ("not compared", "Not compared", comparison.having("not compared"), most // 8),
    ]
    found = []
    for effect, title, listed, room in parts:
        by_stage: dict[str, list[Change]] = {}
        for change in listed:
            by_stage.setdefault(change.stage, []).append(change)
        if rows := [row for each in by_stage.values() for row in _rows(each, room, min(alike, room))]:
            found.append(Section(effect, f"{title} ({len(listed):,})", rows, is_minor=room < most))
    return found


def _is_gone(change: Change) -> bool:
    return change.kind in ("check", "test") and change.after == ABSENT


def _is_added(change: Change) -> bool:
    return change.before == ABSENT and change.after not in FAILING and change.after != "NaN"


def _rows(changes: Sequence[Change], most: int, alike: int) -> list[list[str]]:
    families: dict[tuple[str, str, str], list[Change]] = {}
    for change in changes:
        move = "" if change.kind == "metric" else f"{change.before} → {change.after}"
        families.setdefault((change.kind, family(change.name), move), []).append(change)
    rows: list[list[str]] = []
    stage, unlisted = changes[0].stage, 0
    for (kind, name, move), members in families.items():
        if len(rows) >= most:
            unlisted += len(members)
            continue
        listed = members if len(members) <= alike + 1 else members[:alike]
        rows += [
            [stage, what(change), f"{change.before} → {change.after}", one_line(change.detail, 300)]
            for change in listed
        ]
        if rest := len(members) - len(listed):
            rows.append([stage, f"… {rest:,} more {kind}s in {one_line(name, 200)}", move, ""])
    if unlisted:
        rows.append([stage, f"… {unlisted:,} more", "", "--format json lists them all"])
    return rows


def what(change: Change) -> str:
    return "stage" if change.kind == "stage" else f"{change.kind} {one_line(change.name, 300)}"

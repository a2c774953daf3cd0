"""A comparison in words and rows, the same for every format."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ..compare import Change, Comparison
from ..compare.model import Effect
from .text import count, one_line

TITLES: dict[Effect, str] = {
    "regression": "Regressions",
    "fixed": "Fixed",
    "better": "Better",
    "changed": "Changed",
    "not compared": "Not compared",
}
DIFFERENCES = "Differs besides the upstream"
CHANGE_COLUMNS = ("Stage", "What", "Change", "Detail")
DIFFERENCE_COLUMNS = ("What", "Change", "In")


class Section(NamedTuple):
    effect: Effect
    title: str
    rows: list[list[str]]


def family(name: str) -> str:
    """What related checks, tests or metrics share: `forward/layer_norm`, `resume`, a test's file, `flash`."""
    if "::" in name:
        return name.partition("::")[0]
    parts = name.split("/")
    return "/".join(parts[: 2 if len(parts) > 3 else 1]) if len(parts) > 1 else name.partition(".")[0]


def pair(comparison: Comparison) -> str:
    return f"{comparison.base.label} → {comparison.new.label}"


def verdict(comparison: Comparison) -> str:
    """Says what a clean result leaves out."""
    effects = Counter(change.effect for change in comparison.changes)
    parts = [count(effects["regression"], "regression") if effects["regression"] else "no regression"]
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
    """Each lists `alike` changes of a family and about `most` of a stage, and counts the rest."""
    found = []
    for effect, title in TITLES.items():
        by_stage: dict[str, list[Change]] = {}
        for change in comparison.having(effect):
            by_stage.setdefault(change.stage, []).append(change)
        room = most if effect in ("regression", "fixed") else most // 4
        if rows := [row for changes in by_stage.values() for row in _rows(changes, room, alike)]:
            found.append(Section(effect, f"{title} ({sum(map(len, by_stage.values())):,})", rows))
    return found


def _rows(changes: Sequence[Change], most: int, alike: int) -> list[list[str]]:
    families: dict[tuple[str, str, str], list[Change]] = {}
    for change in changes:
        move = "" if change.kind == "metric" else f"{change.before} → {change.after}"
        families.setdefault((change.kind, family(change.name), move), []).append(change)
    rows: list[list[str]] = []
    stage, unlisted = changes[0].stage, 0
    # A failure says more than an absence, so it is the last thing to be left out.
    for (kind, name, move), members in sorted(families.items(), key=lambda item: item[0][2].endswith("absent")):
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

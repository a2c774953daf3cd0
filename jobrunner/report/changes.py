"""The body of a comparison as titled tables, the same for every format."""

from collections.abc import Sequence
from typing import NamedTuple

from ..base.names import family
from ..base.text import count, one_line
from ..compare import Change, Comparison, drift
from ..compare.model import ABSENT, Drift, Fate
from ..compare.outcomes import FAILING
from . import faults, unchecked
from .blocks import Tone
from .verdicts import apart_from_faults, is_gone

_CHANGE_COLUMNS = ("Stage", "What", "Change", "Detail")
_FAULT_COLUMNS = ("Stage", "Severity", "Fault", "Fails")
_LISTED_ELSEWHERE = "--format json lists them all"


class Section(NamedTuple):
    """A long one that `is_minor` may be folded."""

    tone: Tone
    title: str
    columns: tuple[str, ...]
    rows: list[list[str]]
    is_minor: bool = False


def sections(comparison: Comparison, *, most: int, alike: int) -> list[Section]:
    """Each lists `alike` changes of a family and about `most` of a stage, and counts the rest.

    What is gone or new has sections of its own, so that a reorganised suite cannot bury one real failure.
    """

    def of_changes(tone: Tone, title: str, listed: Sequence[Change], room: int) -> Section:
        rows = _change_rows(listed, room, min(alike, room))
        return Section(tone, f"{title} ({len(listed):,})", _CHANGE_COLUMNS, rows, is_minor=room < most)

    regressions = apart_from_faults(comparison, "regression")
    among_numbers = {(each.stage, each.subject) for each in comparison.drifts if each.state == "changed"}
    changed = [change for change in comparison.having("changed") if (change.stage, change.name) not in among_numbers]
    has_new_faults = bool(comparison.faults_that_are("new", "grown"))
    found = [
        _faults(comparison, "new", "bad", "New faults", most),
        _faults(comparison, "grown", "bad", "Faults that have grown", most),
        of_changes(
            "bad",
            "Other regressions" if has_new_faults else "Regressions",
            [change for change in regressions if not is_gone(change)],
            most,
        ),
        _faults(comparison, "newly judged", "plain", "Newly judged faults, where the base showed nothing", most),
        of_changes("bad", "Newly judged, and failing", apart_from_faults(comparison, "newly judged failure"), most),
        _changed_numbers(comparison.drifts, most),
        _faults(comparison, "fixed", "good", "Fixed faults", most),
        of_changes("good", "Fixed", apart_from_faults(comparison, "fixed"), most),
        _faults(comparison, "still there", "plain", "Faults that are still there", most // 2),
        _faults(comparison, "not checked again", "plain", "Faults that were not checked again", most // 2),
        of_changes("bad", "Passed before, now gone", list(filter(is_gone, regressions)), most // 4),
        _other_numbers(comparison.drifts, most),
        _limits(comparison),
        _differences(comparison),
        of_changes("good", "Better", comparison.having("better"), most // 4),
        of_changes("plain", "Changed", [change for change in changed if not _is_added(change)], most // 4),
        of_changes("plain", "Newly judged", comparison.having("newly judged"), most // 4),
        _renames(comparison, most // 8),
        of_changes("plain", "New, and not failing", list(filter(_is_added, changed)), most // 16),
        of_changes("plain", "Not compared", comparison.having("not compared"), most // 8),
    ]
    return [section for section in found if section.rows]


def unchanged(comparison: Comparison) -> str:
    same = comparison.unchanged
    listed = ", ".join(count(same[kind], kind) for kind in ("stage", "check", "test", "metric") if same[kind])
    return f"Unchanged or within tolerance: {listed or 'nothing'}."


def _cut(rows: list[list[str]], most: int) -> list[list[str]]:
    if len(rows) <= most + 1:
        return rows
    blanks = [""] * (len(rows[0]) - 2)
    return [*rows[:most], ["…", *blanks, f"{len(rows) - most:,} more; {_LISTED_ELSEWHERE}"]]


def _faults(comparison: Comparison, fate: Fate, tone: Tone, title: str, most: int) -> Section:
    rows = [
        [
            stage,
            faults.severity(fault) + (", known" if fault.known else ""),
            faults.brief(fault),
            one_line("; ".join(filter(None, (growth, faults.failing(fault)))), 500 if growth else 300),
        ]
        for _, stage, fault, growth in comparison.faults_that_are(fate)
    ]
    is_minor = fate in ("still there", "not checked again")
    return Section(tone, f"{title} ({len(rows):,})", _FAULT_COLUMNS, _cut(rows, most), is_minor)


def _changed_numbers(drifts: Sequence[Drift], most: int) -> Section:
    changed = sorted((each for each in drifts if each.state == "changed"), key=lambda each: -(each.size or 0))
    rows = [
        [each.stage, _subjects([each]), drift.amount(each.size), one_line(_with_cases([each], each.detail), 600)]
        for each in changed
    ]
    return Section("warn", "Numbers that changed", _CHANGE_COLUMNS, _cut(rows, most))


def _other_numbers(drifts: Sequence[Drift], most: int) -> Section:
    """The subjects of a stage that fared alike share a row."""
    alike: dict[tuple[str, str, str], list[Drift]] = {}
    for each in drifts:
        if each.state != "changed":
            alike.setdefault((each.stage, each.state, each.detail), []).append(each)
    rows = []
    for (stage, state, detail), members in alike.items():
        rows.append([stage, _subjects(members), state, _with_cases(members, detail)])
    title = "Other numbers" if any(each.state == "changed" for each in drifts) else "Numbers"
    return Section("plain", title, _CHANGE_COLUMNS, _cut(rows, most))


def _subjects(drifts: Sequence[Drift]) -> str:
    first = drifts[0]
    if drifts[1:]:
        return count(len(drifts), "metric" if first.is_metric else "subject")
    return one_line(f"metric {first.subject}" if first.is_metric else first.subject or "all", 300)


def _with_cases(drifts: Sequence[Drift], detail: str) -> str:
    return "; ".join(filter(None, (detail, _cases(drifts))))


def _cases(drifts: Sequence[Drift]) -> str:
    totals: dict[str, int] = {}
    for each in drifts:
        for state, amount in each.cases.items():
            totals[state] = totals.get(state, 0) + amount
    if len(totals) == 1:
        return count(sum(totals.values()), "case")
    return ", ".join(f"{count(amount, 'case')} {state}" for state, amount in totals.items())


def _limits(comparison: Comparison) -> Section:
    rows = [
        [run.label, heading, text]
        for run in (comparison.base, comparison.new)
        for heading, text in unchecked.caveats(run.results).items()
    ]
    return Section("plain", "Limits of the runs", ("Run", "Limit", "Detail"), rows)


def _differences(comparison: Comparison) -> Section:
    stages = len(comparison.new.results.stages)
    rows = []
    for what, before, after, names in comparison.differences:
        where = "every stage" if not names or len(names) == stages > 1 else one_line(", ".join(names), 100)
        rows.append([where, one_line(str(what), 100), f"{one_line(before, 160)} → {one_line(after, 160)}"])
    return Section("plain", "Differs besides the upstream", ("In", "What", "Change"), rows, is_minor=True)


def _renames(comparison: Comparison, most: int) -> Section:
    """Guesses first, since they are what a reader may want to check."""
    rows = [
        [rename.stage, "a guess" if rename.is_guess else "moved", one_line(f"{rename.before} → {rename.after}", 600)]
        for rename in sorted(comparison.renames, key=lambda rename: not rename.is_guess)
    ]
    return Section("plain", f"Renamed tests ({len(rows):,})", ("Stage", "Match", "Names"), _cut(rows, most), True)


def _is_added(change: Change) -> bool:
    return change.before == ABSENT and change.after not in FAILING and change.after != "NaN"


def _change_rows(changes: Sequence[Change], most: int, alike: int) -> list[list[str]]:
    by_stage: dict[str, list[Change]] = {}
    for change in changes:
        by_stage.setdefault(change.stage, []).append(change)
    return [row for stage, listed in by_stage.items() for row in _stage_rows(stage, listed, most, alike)]


def _stage_rows(stage: str, changes: Sequence[Change], most: int, alike: int) -> list[list[str]]:
    families: dict[tuple[str, str, str], list[Change]] = {}
    for change in changes:
        move = "" if change.kind == "metric" else f"{change.before} → {change.after}"
        families.setdefault((change.kind, family(change.name), move), []).append(change)
    rows: list[list[str]] = []
    unlisted = 0
    for (kind, name, move), members in families.items():
        if len(rows) >= most:
            unlisted += len(members)
            continue
        listed = members if len(members) <= alike + 1 else members[:alike]
        for change in listed:
            rows.append([stage, _what(change), f"{change.before} → {change.after}", one_line(change.detail, 300)])
        if rest := len(members) - len(listed):
            rows.append([stage, f"… {rest:,} more {kind}s in {one_line(name, 200)}", move, ""])
    if unlisted:
        rows.append([stage, f"… {unlisted:,} more", "", _LISTED_ELSEWHERE])
    return rows


def _what(change: Change) -> str:
    return "stage" if change.kind == "stage" else f"{change.kind} {one_line(change.name, 300)}"

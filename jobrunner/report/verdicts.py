"""The top of a comparison in words: its verdict, and whether the runs can be compared at all."""

from collections import Counter
from collections.abc import Sequence
from typing import get_args

from ..base.text import count, one_line, some
from ..compare import Change, Comparison, drift
from ..compare.conditions import HARDWARE, UNFINISHED
from ..compare.model import ABSENT, Condition, Drift, Effect, Fate
from . import facts, unchecked

_WORST_FIRST = ("regression", "failed", "incomplete", "changed", "ok")
_FATES_BY_EFFECT: dict[Effect, tuple[Fate, ...]] = {
    "regression": ("new", "grown"),
    "newly judged failure": ("newly judged",),
    "fixed": ("fixed",),
}


def word(comparison: Comparison) -> str:
    if comparison.regressed:
        return "regression"
    if comparison.having("newly judged failure"):
        return "failed"
    if comparison.lacks_numbers:
        return "incomplete"
    return "changed" if comparison.drifted else "ok"


def worst_word(comparisons: Sequence[Comparison]) -> str:
    return min(map(word, comparisons), key=_WORST_FIRST.index)


def pair(comparison: Comparison) -> str:
    return f"{comparison.base.label} → {comparison.new.label}"


def verdict(comparison: Comparison) -> str:
    """Faults first, then other regressions and the numbers, then what a clean result leaves out."""
    parts = []
    if failures := comparison.having("newly judged failure"):
        parts.append(f"{count(len(failures), 'newly judged failure')}, where the base showed nothing")
    elif not comparison.regressed:
        parts.append("no regression")
    parts += [_faults(comparison), _other_regressions(comparison), _numbers(comparison), *_qualifiers(comparison)]
    return "; ".join(part for part in parts if part)


def is_gone(change: Change) -> bool:
    return change.kind in ("check", "test") and change.after == ABSENT


def apart_from_faults(comparison: Comparison, effect: Effect) -> list[Change]:
    """The changes of this effect that no fault with a like fate accounts for."""
    fates = comparison.faults_that_are(*_FATES_BY_EFFECT[effect])
    renamed = {(rename.stage, rename.before): rename.after for rename in comparison.renames}
    stages = {each.stage for each in fates}
    names = {(each.stage, renamed.get((each.stage, name), name)) for each in fates for name in each.fault.checks}

    def is_accounted_for(change: Change) -> bool:
        if change.kind == "stage":
            return change.stage in stages and {change.before, change.after} == {"ok", "failed"}
        return change.kind in ("check", "test") and (change.stage, change.name) in names

    return [change for change in comparison.having(effect) if not is_accounted_for(change)]


def _faults(comparison: Comparison) -> str:
    if not comparison.faults:
        return ""
    amounts = Counter(each.fate for each in comparison.faults)
    shown = [fate for fate in get_args(Fate) if amounts[fate] or fate in ("new", "fixed", "still there")]
    phrases = {
        fate: count(amounts[fate], "new fault") if fate == "new" else f"{amounts[fate]:,} {fate}" for fate in shown
    }
    if known := sum(bool(each.fault.known) for each in comparison.faults_that_are("still there")):
        phrases["still there"] += f" ({known:,} known)"
    return ", ".join(phrases.values())


def _other_regressions(comparison: Comparison) -> str:
    others = apart_from_faults(comparison, "regression")
    gone = [change for change in others if is_gone(change)]
    parts = []
    if rest := len(others) - len(gone):
        parts.append(count(rest, "other regression" if comparison.faults_that_are("new", "grown") else "regression"))
    for kind in ("check", "test"):
        if amount := sum(change.kind == kind for change in gone):
            parts.append(f"{count(amount, f'passing {kind}')} gone")
    if comparison.renames:
        parts.append(f"{count(len(comparison.renames), 'test')} renamed")
    return ", ".join(parts)


def _numbers(comparison: Comparison) -> str:
    drifts = comparison.drifts
    if comparison.lacks_numbers:
        why = drifts[0].detail if drifts else "no stage that ran in both has sketches, or a metric besides timings"
        return f"no numbers could be compared ({why}), so --fail-on change cannot pass"
    if not drifts:
        return ""
    if changed := [each for each in drifts if each.state == "changed"]:
        largest = max(changed, key=lambda each: each.size or 0)
        others = f", and in {len(changed) - 1} more" if len(changed) > 1 else ""
        return f"numbers {drift.amount(largest.size)} in {one_line(largest.subject, 100)}{others}"
    return sameness(drifts) or f"numbers not compared ({drifts[0].detail})"


def sameness(drifts: Sequence[Drift]) -> str:
    """How alike numbers are of which none changed. Empty if none could be compared."""
    states = {each.state for each in drifts}
    level = next((state for state in ("within tolerance", "within rounding", "identical") if state in states), None)
    is_partial = "not comparable" in states or any("not comparable" in each.cases for each in drifts)
    return f"numbers {level}{' where they could be compared' if is_partial else ''}" if level else ""


def _qualifiers(comparison: Comparison) -> list[str]:
    base, new = comparison.base.results, comparison.new.results
    amounts = {
        "other fixed" if comparison.faults else "fixed": len(apart_from_faults(comparison, "fixed")),
        "better": len(comparison.having("better")),
        "not compared": len(comparison.having("not compared")),
    }
    parts = [", ".join(f"{amount:,} {effect}" for effect, amount in amounts.items() if amount)]
    newly_judged = Counter(change.kind for change in comparison.having("newly judged"))
    if newly_judged:
        parts.append(f"{', '.join(count(amount, kind) for kind, amount in newly_judged.items())} newly judged")
    if not comparison.regressed:
        still = [(name, record) for name, record in new.stages.items() if name in base.stages]
        if failing := sum(record.went_wrong and base.stages[name].went_wrong for name, record in still):
            parts.append(f"{count(failing, 'stage')} still failing")
        if incomplete := sum(bool(record.shortfall) for _, record in still):
            parts.append(f"{count(incomplete, 'stage')} incomplete")
    if stale := sum(record.stale for results in (base, new) for record in results.stages.values()):
        parts.append(count(stale, "stale record"))
    if new.status in UNFINISHED:
        parts.append("the new run is unfinished")
    for run, which in ((base, "base"), (new, "new")):
        if run.narrowing:
            parts.append(f"the {which} run was narrowed ({one_line(some(run.narrowing, 2), 200)})")
    if "Workers" in unchecked.caveats(new):
        parts.append("tests ran on workers")
    if edited := _edited_files([comparison]):
        parts.append(f"the job's own {some(edited)} changed")
    return parts


def _edited_files(comparisons: Sequence[Comparison]) -> list[str]:
    every = (difference.what for each in comparisons for difference in each.differences)
    return list(dict.fromkeys(one_line(what.name, 100) for what in every if what.kind == "file"))


def comparability(comparisons: Sequence[Comparison]) -> tuple[bool, str]:
    """Whether nothing but the upstream differs between the runs, and that in a sentence."""
    if every := [difference.what for each in comparisons for difference in each.differences]:
        every.sort(key=lambda what: (what not in HARDWARE, what.kind not in ("file", "variable")))
        differing = list(dict.fromkeys(map(_topic, every)))
        timings = " Timings from different hardware are not compared." if every[0] in HARDWARE else ""
        return False, f"Not fully comparable: besides the upstream, the runs differ in {some(differing, 5)}.{timings}"
    if not all(facts.machine(run.results) for each in comparisons for run in (each.base, each.new)):
        return False, "Not known to be comparable: the hardware was not recorded."
    return True, "Comparable: the runs had the same job, settings, hardware and software."


def _topic(what: Condition) -> str:
    """The table of differences names each setting; the sentence does not."""
    if what.kind == "file":
        return f"the job's own {one_line(what.name, 100)}"
    return "settings" if what.kind == "setting" else one_line(str(what), 100)

"""The top of a comparison in words: its verdict, and whether the runs can be compared at all."""

from collections.abc import Sequence

from ..base.text import count, one_line, some
from ..compare import Change, Comparison, Run, drift
from ..compare.conditions import HARDWARE
from ..compare.model import ABSENT
from . import facts

RUN_COLUMNS = ("Run", "Status", "Upstream", "Hardware", "Software", "Started")


def word(comparison: Comparison) -> str:
    if comparison.regressed:
        return "regression"
    return "changed" if comparison.drifted else "ok"


def pair(comparison: Comparison) -> str:
    return f"{comparison.base.label} → {comparison.new.label}"


def verdict(comparison: Comparison) -> str:
    """Faults first, then other regressions and the numbers, then what a clean result leaves out."""
    parts = [] if comparison.regressed else ["no regression"]
    parts += [_faults(comparison), _other_regressions(comparison), _numbers(comparison), *_qualifiers(comparison)]
    return "; ".join(part for part in parts if part)


def is_gone(change: Change) -> bool:
    return change.kind in ("check", "test") and change.after == ABSENT


def apart_from_faults(comparison: Comparison, effect: str) -> list[Change]:
    """The changes of this effect that no new, or no fixed, fault accounts for."""
    fates = comparison.faults_that_are("new" if effect == "regression" else "fixed")
    renamed = {(rename.stage, rename.before): rename.after for rename in comparison.renames}
    stages = {each.stage for each in fates}
    names = {(stage, renamed.get((stage, name), name)) for _, stage, fault in fates for name in fault.checks}

    def is_accounted_for(change: Change) -> bool:
        if change.kind == "stage":
            return change.stage in stages and {change.before, change.after} == {"ok", "failed"}
        return change.kind == "fault" or (change.kind in ("check", "test") and (change.stage, change.name) in names)

    return [change for change in comparison.changes if change.effect == effect and not is_accounted_for(change)]


def _faults(comparison: Comparison) -> str:
    if not comparison.faults:
        return ""
    new, fixed, still = (len(comparison.faults_that_are(fate)) for fate in ("new", "fixed", "still there"))
    counts = [count(new, "new fault"), f"{fixed:,} fixed", f"{still:,} still there"]
    for fate in ("not checked before", "not checked again"):
        if unsure := comparison.faults_that_are(fate):
            counts.append(f"{len(unsure):,} {fate}")
    return ", ".join(counts)


def _other_regressions(comparison: Comparison) -> str:
    others = apart_from_faults(comparison, "regression")
    gone = [change for change in others if is_gone(change)]
    parts = []
    if rest := len(others) - len(gone):
        parts.append(count(rest, "other regression" if comparison.faults_that_are("new") else "regression"))
    for kind in ("check", "test"):
        if amount := sum(change.kind == kind for change in gone):
            parts.append(f"{count(amount, f'passing {kind}')} gone")
    if comparison.renames:
        parts.append(f"{count(len(comparison.renames), 'test')} renamed")
    return ", ".join(parts)


def _numbers(comparison: Comparison) -> str:
    drifts = comparison.drifts
    if not drifts:
        return ""
    if changed := [each for each in drifts if each.state == "changed"]:
        largest = max(changed, key=lambda each: each.size or 0)
        others = f", and in {len(changed) - 1} more" if len(changed) > 1 else ""
        return f"numbers {drift.amount(largest.size or 0)} in {one_line(largest.subject, 100)}{others}"
    states = {each.state for each in drifts}
    if states == {"not comparable"}:
        return f"numbers not compared ({drifts[0].detail})"
    sameness = "within rounding" if "within rounding" in states else "identical"
    is_partial = "not comparable" in states or any("not comparable" in each.cases for each in drifts)
    return f"numbers {sameness}{' where they could be compared' if is_partial else ''}"


def _qualifiers(comparison: Comparison) -> list[str]:
    base, new = comparison.base.results, comparison.new.results
    amounts = {
        "other fixed" if comparison.faults else "fixed": len(apart_from_faults(comparison, "fixed")),
        "better": len(comparison.having("better")),
        "not compared": len(comparison.having("not compared")),
    }
    parts = [", ".join(f"{amount:,} {effect}" for effect, amount in amounts.items() if amount)]
    still_failing = sum(
        record.went_wrong and name in base.stages and base.stages[name].status != "ok"
        for name, record in new.stages.items()
    )
    if still_failing and not comparison.regressed:
        parts.append(f"{count(still_failing, 'stage')} still failing")
    if stale := sum(record.stale for results in (base, new) for record in results.stages.values()):
        parts.append(count(stale, "stale record"))
    if new.status not in ("ok", "failed"):
        parts.append("the new run is unfinished")
    return parts


def comparability(comparisons: Sequence[Comparison]) -> tuple[bool, str]:
    """Whether nothing but the upstream differs between the runs, and that in a sentence."""
    differing = list(dict.fromkeys(_topic(difference.what) for each in comparisons for difference in each.differences))
    if differing:
        differing.sort(key=lambda what: what not in HARDWARE)
        timings = " Timings from different hardware are not compared." if differing[0] in HARDWARE else ""
        return False, f"Not fully comparable: besides the upstream, the runs differ in {some(differing, 5)}.{timings}"
    if not all(facts.machine(run.results) for each in comparisons for run in (each.base, each.new)):
        return False, "Not known to be comparable: the hardware was not recorded."
    return True, "Comparable: the runs had the same job, settings, hardware and software."


def _topic(what: str) -> str:
    """The table of differences names each setting and variable; the sentence does not."""
    first_word = what.partition(" ")[0]
    return f"{first_word}s" if first_word in ("setting", "variable") else what


def run_row(run: Run) -> list[str]:
    """Under RUN_COLUMNS."""
    results, machine = run.results, facts.machine(run.results)
    upstream = []
    if results.upstream:
        package = facts.package(results)
        version = results.upstream.version
        upstream.append(f"{package} {version}" if package and version else results.upstream.spec)
    if results.sha and not any(results.sha in part for part in upstream):
        upstream.append(f"commit {results.sha[:10]}")
    hardware = [machine.get("gpu") or machine.get("cpu"), f"{machine['cores']} cores" if "cores" in machine else None]
    software = [f"{name} {machine[name]}" for name in ("python", "torch", "triton") if name in machine]
    return [
        run.label,
        results.status,
        ", ".join(upstream),
        ", ".join(filter(None, hardware)),
        ", ".join(software),
        facts.date(results.started),
    ]

"""How a job that was run again came out, in words and for a terminal."""

from collections import Counter
from collections.abc import Collection

from ..base.text import count, one_line, some
from ..compare import sameness
from ..compare.sameness import Reproduction
from ..records import grouping
from ..records.results import ClaimRecord, Record
from . import terminal

_LISTED_OF_A_STAGE = 12


def word(reproduction: Reproduction) -> str:
    return "reproduced" if reproduction.is_same else "not reproduced"


def verdict(reproduction: Reproduction) -> str:
    if reproduction.is_same:
        records = reproduction.comparison.new.results.stages.values()
        faults = sum(len(grouping.faults(record)) for record in records)
        claims = sum(now is not None for _, now in reproduction.claims)
        same = [f"the same status in {count(len(records), 'stage')}"]
        same += [f"the same {count(amount, noun)}" for noun, amount in (("fault", faults), ("claim", claims)) if amount]
        parts = [", ".join(same), _numbers(reproduction)]
    else:
        first = reproduction.mismatches[0]
        stages = list(dict.fromkeys(each.stage for each in reproduction.mismatches))
        parts = [f"{count(len(reproduction.mismatches), 'difference')} in {some(stages)}"]
        parts.append(one_line(f"{first.what}: {first.detail}", 200))
    if reproduction.left_out:
        parts.append(f"not run again: {some(reproduction.left_out)}")
    return "; ".join(filter(None, parts))


def _numbers(reproduction: Reproduction) -> str:
    states = {drift.state for drift in reproduction.drifts}
    level = next((state for state in ("within tolerance", "within rounding", "identical") if state in states), None)
    if level is None:
        return "no numbers to compare"
    is_partial = "not comparable" in states or any("not comparable" in drift.cases for drift in reproduction.drifts)
    return f"numbers {level}{' where they could be compared' if is_partial else ''}"


def how_judged(reproduction: Reproduction) -> str:
    where, rounding = "The same torch, Triton and hardware", sameness.ROUNDING
    if not reproduction.is_same_machine:
        where, rounding = "Another machine or torch", sameness.ROUNDING_ELSEWHERE
    return f"{where}, so a metric without a tolerance may move by {rounding}. Timings are not judged."


def mismatch_rows(reproduction: Reproduction, most: int) -> list[list[str]]:
    """`most` of each stage."""
    rows, seen = [], Counter[str]()
    for stage, what, detail in reproduction.mismatches:
        seen[stage] += 1
        if seen[stage] <= most:
            rows.append([stage, one_line(what, 200), one_line(detail, 500)])
    return rows + [[stage, "…", f"{amount - most:,} more"] for stage, amount in seen.items() if amount > most]


def machine_rows(reproduction: Reproduction) -> list[list[str]]:
    """What differs besides the results. Paths and settings do in any reproduction, and are left out."""
    comparison = reproduction.comparison
    rows = [
        [one_line(str(what), 100), f"{one_line(before, 160)} → {one_line(after, 160)}"]
        for what, before, after, _ in comparison.differences
        if not what.kind and what.name not in ("compile caches", "run", "uses", "packages")
    ]
    then, now = (packages(run.results.stages.values()) for run in (comparison.base, comparison.new))
    moved = (name for name in then if now.get(name, then[name]) != then[name])
    return rows + [[name, f"{then[name]} → {now[name]}"] for name in moved]


def packages(records: Collection[Record]) -> dict[str, str]:
    """The machine's own that these stages imported, but for those that its description has."""
    found = {name: version for record in records if record.recipe for name, version in record.recipe.packages.items()}
    return {name: found[name] for name in sorted(found.keys() - {"torch", "triton", "audit-jobrunner"})}


def measured(claim: ClaimRecord | None) -> str:
    return one_line(claim.measured or "", 120) if claim else ""


def print_summary(reproduction: Reproduction) -> None:
    claims = []
    for then, now in reproduction.claims:
        figures = " → ".join(dict.fromkeys(filter(None, (measured(then), measured(now)))))
        claims.append([then.verdict, now.verdict if now else "not run", then.claim + f" ({figures})" * bool(figures)])
    sections = {
        "Not as in the record:": machine_rows(reproduction),
        "Differences:": mismatch_rows(reproduction, _LISTED_OF_A_STAGE),
        "Claims:": [["then", "now", ""], *claims] if claims else [],
    }
    for title, rows in sections.items():
        if rows:
            terminal.say(f"\n{title}")
            terminal.table(rows)
    terminal.say(f"\n{how_judged(reproduction)}")
    terminal.write(terminal.paint(word(reproduction)))
    terminal.say(f": {verdict(reproduction)}")

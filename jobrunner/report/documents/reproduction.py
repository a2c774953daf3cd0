"""How a job that was run again came out, beside its record."""

from collections import Counter
from collections.abc import Mapping

from ...base.text import count, one_line, some
from ...compare import sameness
from ...compare.sameness import Reproduction
from ...records import grouping
from ...records.results import ClaimRecord
from .. import facts, verdicts
from ..blocks import Document, Level, Section, Table, Text, Verdict, status
from . import comparison as compared

_LISTED_OF_A_STAGE = 200


def document(reproduction: Reproduction, reports: Mapping[str, str]) -> Document:
    """`reports` has the address of each run's own page, by its label."""
    runs = [reproduction.comparison.base, reproduction.comparison.new]
    claims = [_claim_row(then, now) for then, now in reproduction.claims]
    differences = Table(("Stage", "What", "Change"), _mismatch_rows(reproduction), "changes")
    blocks = [
        Section("Differences", [differences]),
        Section("Claims", [Table(("Then", "Now", "Claim", "Measured"), claims, needs_labels=True)]),
        Section("Not as in the record", [Table(("What", "Change"), _machine_rows(reproduction), "changes")]),
        Section("Runs", compared.of_runs(runs, reports), level=Level.EVIDENCE),
    ]
    word = "reproduced" if reproduction.is_same else "not reproduced"
    verdict = Verdict(word, _decision(reproduction), is_qualified=bool(reproduction.left_out))
    return Document("Reproduction", runs[0].results.job, "", verdict, blocks, _how_judged(reproduction))


def _decision(reproduction: Reproduction) -> str:
    if reproduction.is_same:
        records = reproduction.comparison.new.results.stages.values()
        faults = sum(len(grouping.faults(record)) for record in records)
        claims = sum(now is not None for _, now in reproduction.claims)
        same = [f"the same status in {count(len(records), 'stage')}"]
        same += [f"the same {count(amount, noun)}" for noun, amount in (("fault", faults), ("claim", claims)) if amount]
        parts = [", ".join(same), verdicts.sameness(reproduction.drifts) or "no numbers to compare"]
    else:
        first = reproduction.mismatches[0]
        stages = list(dict.fromkeys(each.stage for each in reproduction.mismatches))
        parts = [f"{count(len(reproduction.mismatches), 'difference')} in {some(stages)}"]
        parts.append(one_line(f"{first.what}: {first.detail}", 200))
    if reproduction.left_out:
        parts.append(f"not run again: {some(reproduction.left_out)}")
    return "; ".join(filter(None, parts))


def _how_judged(reproduction: Reproduction) -> str:
    where, rounding = "The same torch, Triton and hardware", sameness.ROUNDING
    if not reproduction.is_same_machine:
        where, rounding = "Another machine or torch", sameness.ROUNDING_ELSEWHERE
    return f"{where}, so a metric without a tolerance may move by {rounding}. Timings are not judged."


def _mismatch_rows(reproduction: Reproduction) -> list[list[str]]:
    rows, seen, most = [], Counter[str](), _LISTED_OF_A_STAGE
    for stage, what, detail in reproduction.mismatches:
        seen[stage] += 1
        if seen[stage] <= most:
            rows.append([stage, one_line(what, 200), one_line(detail, 500)])
    return rows + [[stage, "…", f"{amount - most:,} more"] for stage, amount in seen.items() if amount > most]


def _machine_rows(reproduction: Reproduction) -> list[list[str]]:
    """What differs besides the results. Paths and settings do in any reproduction, and are left out."""
    comparison = reproduction.comparison
    rows = [
        [one_line(str(what), 100), f"{one_line(before, 160)} → {one_line(after, 160)}"]
        for what, before, after, _ in comparison.differences
        if not what.kind and what.name not in ("compile caches", "run", "uses", "packages")
    ]
    then, now = (facts.packages(run.results.stages.values()) for run in (comparison.base, comparison.new))
    moved = (name for name in then if now.get(name, then[name]) != then[name])
    return rows + [[name, f"{then[name]} → {now[name]}"] for name in moved]


def _claim_row(then: ClaimRecord, now: ClaimRecord | None) -> list[Text]:
    figures = dict.fromkeys(one_line(each.measured, 120) for each in (then, now) if each and each.measured)
    return [status(then.verdict), status(now.verdict if now else "not run"), then.claim, " → ".join(figures)]

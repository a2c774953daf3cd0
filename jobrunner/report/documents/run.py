"""The document of one run: its verdict, what went wrong, and then what was measured and covered."""

import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

from ...base.text import count, one_line
from ...records.results import CHECKER_STAGES, ClaimRecord, Record, Results
from .. import facts, faults, unchecked
from ..blocks import (
    Block,
    Card,
    Document,
    Facts,
    Fold,
    Index,
    Level,
    Meter,
    Paragraph,
    Section,
    Span,
    Table,
    Text,
    Verdict,
    plain,
    status,
    tone,
)
from ..faults import Ranked
from . import cards, charts, coverage, differences, stage
from .place import Place

_MOST_FIGURES = 24
_INDEXED_CARDS = 5


def document(results: Results, place: Place) -> Document:
    stages = results.stages.items()
    new, known = faults.split(faults.ranked(results))
    fault_cards = cards.of_faults(new, results, place)
    troubles = [cards.of_trouble(name, record, place) for name, record in stages if record.has_trouble_besides_faults]
    notes: list[list[Text]] = [[Span(name, "name"), note] for name, record in stages for note in record.notes]
    evidence = [
        Fold([Span(name, "name"), " ", Span(stage.held(record), "muted")], stage.evidence(record, place))
        for name, record in stages
        if record.attempt
    ]
    blocks = [
        Section(f"Faults: {len(new):,} new, {len(known):,} known" if known else "Faults", fault_cards),
        Section("Stages that went wrong", troubles),
        Section("What to do next", [Facts(list(_next_steps(new, results, place)))]),
        Section("Known faults", cards.of_faults(known, results, place), level=Level.CONTEXT),
        Section("Each module's own difference", _of_each(results, differences.of_stage), level=Level.SUMMARY),
        Section("Claims", [_claims(results.claims)], "claims", Level.CONTEXT),
        Section("Stages", [_timeline(results)], level=Level.CONTEXT if len(new) > 1 else Level.ESSENTIAL),
        Section("Notes", [Table(("Stage", "Note"), notes, "gaps")], level=Level.CONTEXT),
        Section("Coverage", _of_each(results, coverage.of_stage), level=Level.CONTEXT),
        Section("Figures", _figures(results), level=Level.SUMMARY),
        Section("About the run", [Facts(list(facts.provenance(results).items()), "pairs")], level=Level.SUMMARY),
        Section("All the evidence", evidence, level=Level.EVIDENCE),
    ]
    verdict, description = _verdict(results, [*fault_cards, *troubles]), one_line(results.description or "", 200)
    return Document("Audit report", results.job, facts.release(results), verdict, blocks, description)


def _of_each(results: Results, part: Callable[[str, Record], Iterable[Block]]) -> Iterator[Block]:
    return (block for name, record in results.stages.items() for block in part(name, record))


def _verdict(results: Results, wrong: Sequence[Card]) -> Verdict:
    """All that a reader of the first screen must know."""
    doubtful = [claim for claim in results.claims if claim.verdict != "holds"]
    doubtful.sort(key=lambda claim: claim.verdict != "fails")
    held = len(results.claims) - len(doubtful)
    holding = f"Claims: {held:,} of {len(results.claims):,} {'holds' if held == 1 else 'hold'}"
    claims = Facts([(status(claim.verdict), _claim_line(claim)) for claim in doubtful])
    left = Facts(list(unchecked.totals(results).items()))
    entries: list[Text] = [
        Span(f"{card.prefix or f'{card.label.text}: '}{one_line(plain(card.title), 160)}", link=f"#{card.anchor}")
        for card in wrong[:_INDEXED_CARDS]
    ]
    if rest := wrong[_INDEXED_CARDS:]:
        amount = sum(len(card.numbers) or 1 for card in rest)
        entries.append(Span(f"and {amount:,} more", link=f"#{rest[0].anchor}"))
    blocks: list[Block] = []
    if results.claims:
        title = Span(holding, link="#claims")
        blocks.append(Section(title, [claims]) if claims else Paragraph(title))
    if left:
        blocks.append(Section("Left unchecked", [left]))
    elif not any(map(_may_hide_more, results.stages.values())):
        blocks.append(Paragraph("Nothing that was planned was left unchecked"))
    blocks.append(Section("The worst first", [Index(entries)]))
    return Verdict(results.status, facts.decision(results), blocks, facts.is_qualified(results))


def _may_hide_more(record: Record) -> bool:
    """What would have followed a crash or a hang has not been seen."""
    return record.has_trouble_besides_faults or any(fault.severity == "crash" for fault in record.faults)


def _claim_line(claim: ClaimRecord) -> Text:
    claimed = f"claimed {one_line(claim.claimed, 200)}, " if claim.claimed else ""
    return [Span(claim.claim, "name"), f": {claimed}measured {one_line(claim.measured or 'nothing', 200)}"]


def _claims(claims: Sequence[ClaimRecord]) -> Table:
    rows = [
        [status(claim.verdict), claim.claim, claim.claimed or "", claim.measured or Span("nothing", "muted")]
        for claim in claims
    ]
    return Table(("Verdict", "Claim", "Claimed", "Measured"), rows, "claims", needs_labels=True)


def _next_steps(new: Sequence[Ranked], results: Results, place: Place) -> Iterator[tuple[Text, Text]]:
    for record in {each.stage: each.record for each in new if not each.record.has_trouble_besides_faults}.values():
        yield from cards.logs_and_rerun(record, place)
        if record.uses in CHECKER_STAGES and not record.narrowing and (record.rerun or "").startswith("jobrunner run"):
            yield "Rerun one", "add --fault N to that"
    if results.recipe and len([each for each in new if each.fault.reproducer]) > 1:
        yield "Reproduce one", place.command("jobrunner", "reproduce", place.argument, "--fault", "N")
    if any(each.fault.accept for each in new):
        accepting = shlex.join(["jobrunner", "accept", "RESULTS" if place.travels else place.argument])
        yield "Accept as known", [Span(accepting, "command"), ", then run with --known known.yaml"]


def _timeline(results: Results) -> Table:
    """The stages end to end, so that a rerun on another day leaves no gap."""
    total = sum(record.secs or 0 for record in results.stages.values()) or 1
    start, rows = 0.0, list[list[Text]]()
    for name, record in results.stages.items():
        share = (record.secs or 0) / total
        word = "stale" if record.stale else record.status
        meter = "" if record.secs is None else Meter(start, share, tone(word))
        rows.append([Span(name, "name"), status(word, record.status), facts.took(record), meter, facts.gist(record)])
        start += share
    return Table(("Stage", "Status", "Time", "", "Result"), rows, "timeline")


def _figures(results: Results) -> Iterator[Block]:
    every = _of_each(results, charts.of_stage)
    yield from islice(every, _MOST_FIGURES)
    if rest := len(list(every)):
        yield Paragraph(Span(f"results.json holds {count(rest, 'more chart')}.", "muted"))

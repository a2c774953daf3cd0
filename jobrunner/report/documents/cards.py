"""A card for each fault, and for each stage whose end no fault explains."""

from collections.abc import Iterator, Sequence
from pathlib import PurePath

from ...base.text import count, figures, one_line, some
from ...records.results import CHECKER_STAGES, Record, Results
from .. import facts, faults
from ..blocks import Block, Card, Code, Facts, Fold, Level, Paragraph, Span, Table, Text, status
from ..faults import Ranked
from . import checks
from .place import Place

_OPEN_CARDS = 12
_NAMED_PARTS = 3


def of_faults(listed: Sequence[Ranked], results: Results, place: Place) -> list[Card]:
    """A common wrong result or crash is always open. The faults of one rare condition share a card."""
    cards = []
    for position, (first, *others) in enumerate(faults.by_rare_cause(listed)):
        is_grave = first.fault.reach == "common" and first.fault.severity != "contract"
        is_open = not first.fault.known and (is_grave or position < _OPEN_CARDS)
        if not others:
            cards.append(_of_fault(first, results, place, is_open=is_open))
            continue
        members = [first, *others]
        cards.append(
            Card(
                f"{count(len(members), 'fault')} when {first.fault.rare_condition}",
                [_of_fault(each, results, place, is_open=False) for each in members],
                anchor=f"faults-like-{first.number}",
                label=status("known" if first.fault.known else "failed", "one rare cause"),
                numbers=[each.number for each in members],
                is_open=not first.fault.known,
            )
        )
    return cards


def _of_fault(each: Ranked, results: Results, place: Place, *, is_open: bool) -> Card:
    fault = each.fault
    remarks = [fault.location, fault.known if fault.known != fault.title else None]
    remarks.append(f"in {each.place}" if fault.attempt or each.repeats else None)
    return Card(
        fault.title,
        _particulars(each, results, place),
        anchor=f"fault-{each.number}",
        label=status("known" if fault.known else "failed", faults.severity(fault)),
        numbers=[each.number],
        aside="; ".join(filter(None, remarks)),
        is_open=is_open,
    )


def _particulars(each: Ranked, results: Results, place: Place) -> Iterator[Block]:
    fault, rows = each.fault, dict[str, Text](faults.particulars(each.fault))
    if not fault.location and each.record.uses in CHECKER_STAGES:
        rows = {"Location": "none was recorded; a traceback or the script may show it", **rows}
    is_detail_a_block = "\n" in fault.detail.strip() and "Detail" in rows
    if is_detail_a_block:
        del rows["Detail"]
    rows["Version"] = facts.libraries(results, each.record, each.fault.location)
    rows["Fails"] = f"in {each.place}, {faults.failing(fault)}" if fault.checks else f"in {each.place}"
    rows["Reproducer"] = _how_to_reproduce(each, results, place)
    rows["Script"] = place.path(fault.reproducer) if fault.reproducer and results.recipe else ""
    yield Facts(list(rows.items()))
    if is_detail_a_block and fault.detail.strip() not in fault.traceback:
        yield Code("Detail", fault.detail)
    yield Code("Traceback", fault.traceback)
    if place.travels:  # in a terminal, the script is a file at hand and the checks have their own list
        script = faults.reproducer_text(fault, place.folder) or ""
        yield Fold("The script's text", [Code("", script)], level=Level.EVIDENCE)
        yield Fold(count(len(fault.checks), f"failing {faults.noun(fault)}"), _failing(each), level=Level.EVIDENCE)


def _how_to_reproduce(each: Ranked, results: Results, place: Place) -> Text:
    fault = each.fault
    if not fault.reproducer:
        return f"none: {faults.why_no_reproducer(each)}"
    if place.folder and not faults.reproducer_path(fault, place.folder):
        return f"{fault.reproducer} is not beside these results; copy the whole results folder"
    if results.recipe:
        return place.command("jobrunner", "reproduce", place.argument, "--fault", str(each.number))
    return [place.command("python", place.path(fault.reproducer)), Span(", with that version installed", "muted")]


def _failing(each: Ranked) -> Iterator[Block]:
    """A suite stores the messages of only its first failing tests."""
    failures = each.record.failures
    yield from checks.listing({name: failures[name] for name in each.fault.checks if name in failures})
    yield Code("", "\n".join(name for name in each.fault.checks if name not in failures))


def of_trouble(name: str, record: Record, place: Place) -> Card:
    is_incomplete = record.status == "incomplete"
    unjudged = unjudged_table(record, _NAMED_PARTS) if is_incomplete else None
    progress = "" if is_incomplete else figures(record.progress)
    return Card(
        name,
        [
            unjudged or Paragraph(record.reason or ""),
            None if is_incomplete else Code("End of stderr", record.stderr),
            Fold("Stacks", [Code("", record.stacks)], level=Level.EVIDENCE),
            Facts([("Last progress", progress), *logs_and_rerun(record, place)]),
        ],
        anchor=f"trouble-{name}",
        label=status(record.status),
        aside=one_line(record.reason or "", 200),
    )


def unjudged_table(record: Record, most_names: int) -> Table:
    """The parts that share a reason share a row."""
    by_reason: dict[str, list[str]] = {}
    for part, why in record.unjudged.items():
        by_reason.setdefault(why, []).append(part)
    rows = [[f"{len(parts):,} not judged", some(parts, most_names), why] for why, parts in by_reason.items()]
    if record.scope and rows and (rest := record.scope.planned - record.scope.judged - len(record.unjudged)):
        rows.append([f"{rest:,} more", "", ""])
    return Table(("How many", "Which", "Why"), rows, "unjudged")


def logs_and_rerun(record: Record, place: Place) -> list[tuple[Text, Text]]:
    logs = place.path(str(PurePath(record.logs["stderr"]).parent)) if "stderr" in record.logs else ""
    return [("Logs", logs), ("Rerun", Span(record.rerun or "", "command"))]

"""A fault on a run's page, with its own case, stderr and reproducer."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from ...base.markup import Node, tag
from ...base.text import count
from .. import faults
from ..faults import Ranked
from . import checks
from .parts import badge, fold, output, pairs


def anchor(each: Ranked) -> str:
    return f"fault-{each.number}"


def card(each: Ranked, folder: Path | None) -> Element:
    fault = each.fault
    return tag(
        "article.fault",
        tag("p.tags", badge("failed", faults.severity(fault)), tag("span.muted", f"in {each.place}")),
        tag("h3", f"{each.number}. {fault.title}"),
        _body(each, folder),
        id=anchor(each),
    )


def folded(each: Ranked, folder: Path | None) -> Element:
    """For a known fault, and for those beyond the first of very many."""
    fault = each.fault
    title = [
        badge("known" if fault.known else "failed", faults.severity(fault)),
        tag("span", f"{each.number}. {fault.title}"),
        tag("span.muted", f"{each.place}: {fault.known}" if fault.known else each.place),
    ]
    return fold(title, _body(each, folder), anchor=anchor(each))


def _body(each: Ranked, folder: Path | None) -> Iterator[Node]:
    fault = each.fault
    particulars = faults.particulars(fault)
    detail = particulars.get("Detail", "")
    is_block = "\n" in detail
    if is_block:
        del particulars["Detail"]
    yield pairs(particulars, "particulars")
    if is_block and detail not in fault.traceback:
        yield output(detail)
    if fault.traceback.strip():
        yield tag("h4", "Its stderr"), output(fault.traceback)

    if script := faults.reproducer_text(fault, folder):
        title = [tag("span.name", "Reproducer"), tag("code", fault.reproducer)]
        yield fold(title, tag("pre.reproducer.command", script.rstrip()))
    elif fault.reproducer:
        yield tag("p", tag("span.name", "Reproducer"), " ", tag("code", fault.reproducer), ", beside results.json")
    if fault.checks:
        yield fold(tag("span.name", count(len(fault.checks), f"failing {faults.noun(fault)}")), _failing(each))


def _failing(each: Ranked) -> Node:
    """A suite stores the messages of only its first failing tests."""
    failures = each.record.failures
    explained = {name: failures[name] for name in each.fault.checks if name in failures}
    others = [name for name in each.fault.checks if name not in failures]
    return [checks.listing(explained), tag("pre", "\n".join(others)) if others else None]

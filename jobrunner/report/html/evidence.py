"""A stage on a run's page: what went wrong in it, what it covered, and everything else that it recorded."""

import json
from collections.abc import Mapping
from typing import Any
from xml.etree.ElementTree import Element

from ...base import variables
from ...base.markup import Node, tag
from ...base.names import flattened
from ...base.text import count, figures, one_line, quantity
from ...records.results import Record
from .. import coverage, facts
from . import checks
from .parts import badge, fold, output, pairs, table

_LISTED_FILES = 40
_UNFOLDED_ROWS = 15


def trouble(name: str, record: Record) -> Element:
    """For a stage whose end no fault explains."""
    is_incomplete = record.status == "incomplete"
    return tag(
        "article.trouble",
        tag("h3", name, badge(record.status)),
        _unjudged(record) if is_incomplete and record.unjudged else tag("p", record.reason),
        tag("p.muted", f"Last progress: {figures(record.progress)}") if record.progress and not is_incomplete else None,
        [tag("h4", "End of stderr"), output(record.stderr)] if record.stderr.strip() else None,
        fold("Stacks", tag("pre", record.stacks)) if record.stacks else None,
        rerun(record),
        id=f"trouble-{name}",
    )


def _unjudged(record: Record) -> Element:
    rows = list(record.unjudged.items())
    return _unless_long(table("gaps", ("Not judged", "Why"), rows), len(rows))


def rerun(record: Record) -> Node:
    return [tag("h4", "Rerun"), tag("pre.command", record.rerun)] if record.rerun else None


def covered(name: str, record: Record) -> Element | None:
    found = coverage.of(record)
    if found is None:
        return None
    parts: list[Node] = [tag("h3", name)]
    if found.rows:
        parts.append(_unless_long(table("coverage.labelled", found.columns, found.rows), len(found.rows)))
    if found.unreached:
        names = tag("p.unreached", ", ".join(found.unreached))
        parts += [tag("h4", f"Never reached ({len(found.unreached):,})"), names]
    if found.gaps:
        rows: list[list[Node]] = [
            [subjects, tag("ul", (tag("li", phrase) for phrase in phrases))] for subjects, phrases in found.gaps
        ]
        parts.append(_unless_long(table("gaps", ("Subjects", "Not covered"), rows), len(rows)))
    if found.sensitivity:
        listing = table("gaps", coverage.SENSITIVITY_COLUMNS, found.sensitivity)
        parts.append(_unless_long(listing, len(found.sensitivity)))
    return tag("article.covered", parts)


def _unless_long(listing: Element, rows: int) -> Element:
    return listing if rows <= _UNFOLDED_ROWS else fold(count(rows, "row"), listing)


def everything(name: str, record: Record) -> Element:
    files = [*record.logs.values(), *record.artifacts]
    if len(files) > _LISTED_FILES:
        files[_LISTED_FILES:] = [f"… {count(len(files) - _LISTED_FILES, 'more file')}"]
    attempts = {f"attempt {old.attempt}": f"{old.status}: {old.reason or ''}".strip(": ") for old in record.history}
    tests = record.tests
    unlisted = facts.unlisted_tests(record)
    parts: dict[str, Node] = {
        "Not judged": _unjudged(record) if record.unjudged and record.status != "incomplete" else None,
        "Checks": checks.listing(record.checks),
        "Tests": [_values(tests.counts), tag("p.muted", unlisted) if unlisted else None] if tests else None,
        "Flaky tests": tag("pre", "\n".join(tests.flaky)) if tests and tests.flaky else None,
        "Metrics": _values({key: quantity(metric.value, metric.unit) for key, metric in record.metrics.items()}),
        "Info": _values(coverage.other_info(record)),
        "Settings": _values(_settings(record)),
        "Usage": _values(facts.usage(record)),
        "Earlier attempts": _values(attempts),
        "Files, beside results.json": tag("pre", "\n".join(files)) if files else None,
    }
    if not record.has_trouble_besides_faults:
        parts["End of stderr"] = output(record.stderr) if record.stderr.strip() else None
    amounts = {"check": len(record.checks), "test": sum(tests.counts.values()) if tests else 0}
    amounts["metric"] = len(record.metrics)
    held = ", ".join(count(amount, noun) for noun, amount in amounts.items() if amount)
    return fold(
        [tag("span.name", name), tag("span.muted", held)],
        ([tag("h4", title), part] for title, part in parts.items() if part is not None),
        rerun(record),
    )


def _settings(record: Record) -> dict[str, Any]:
    """Older results hold every value of `env`."""
    env = record.settings.get("env")
    if not isinstance(env, dict):
        return record.settings
    return record.settings | {"env": {name: variables.shown(name, str(value)) for name, value in env.items()}}


def _values(values: Mapping[str, Any]) -> Element | None:
    shown = {
        name: one_line(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), 1000)
        for name, value in flattened(values)
    }
    return pairs(shown) if shown else None

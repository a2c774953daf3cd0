"""All that one stage recorded. What went wrong comes first, and what passed comes after it."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from ...base import variables
from ...base.names import flattened
from ...base.text import count, figures, one_line, quantity
from ...records.results import Check, Record, Results
from .. import facts, faults
from ..blocks import Block, Code, Document, Facts, Paragraph, Section, Table, Verdict
from ..faults import Ranked
from . import cards, charts, checks, coverage, differences
from .place import Place

_LISTED_FILES = 100


def document(results: Results, name: str, place: Place) -> Document:
    if name in results.stages:
        record = results.stages[name]
        own = [each for first in faults.ranked(results) for each in first.in_each_stage if each.stage == name]
    else:
        record = results.removed_stages[name]
        own = [Ranked(number, name, record, fault) for number, fault in enumerate(faults.of_record(record), 1)]
    new, known = faults.split(own)
    blocks = [
        Section("Faults", cards.of_faults(new, results, place)),
        Section("Known faults", cards.of_faults(known, results, place)),
        Section("Notes", map(Paragraph, record.notes)),
        *coverage.of_stage(name, record),
        Section("Each module's own difference", differences.of_stage(name, record)),
        Section("Figures", charts.of_stage(name, record)),
        *evidence(record, place),
    ]
    took = f" in {facts.took(record)}" if record.secs is not None else ""
    return Document("Stage", name, "", Verdict(record.status, f"{name}{took}: {facts.gist(record)}"), blocks)


def held(record: Record) -> str:
    tests = sum(record.tests.counts.values()) if record.tests else 0
    amounts = {"check": len(record.checks), "test": tests, "metric": len(record.metrics)}
    return ", ".join(count(amount, noun) for noun, amount in amounts.items() if amount)


def evidence(record: Record, place: Place) -> Iterator[Block]:
    output = Section(
        "Output",
        [
            Facts([("Last progress", figures(record.progress)), *cards.logs_and_rerun(record, place)]),
            Code("Stacks", record.stacks),
            Code("End of stderr", record.stderr),
        ],
    )
    tests = record.tests
    yield Section("Left out", map(Paragraph, record.narrowing))
    yield Section("Not judged", [cards.unjudged_table(record, len(record.unjudged))])
    yield _checks("Failing checks", record.checks, "failed")
    yield _checks("Failing tests", tests.failures if tests else {}, "failed")
    yield Paragraph(facts.unlisted_tests(record) or "")
    if record.needs_attention:
        yield output
    yield _checks("Known failures", record.failures, "known")
    yield Section("Flaky tests", map(Paragraph, tests.flaky if tests else ()))
    yield _checks("Checks that gave no answer", record.checks, "unjudged")
    yield _checks("Checks that passed", record.checks, "passed")
    yield _values("Tests", tests.counts if tests else {})
    yield _values("Metrics", {name: quantity(metric.value, metric.unit, 6) for name, metric in record.metrics.items()})
    yield _values("Info", coverage.other_info(record))
    yield _values("Settings", _settings(record))
    yield _values("Usage", facts.usage(record))
    attempts = [[str(old.attempt), old.status, old.reason or ""] for old in record.history]
    yield Section("Earlier attempts", [Table(("Attempt", "Status", "Reason"), attempts)])
    files = list(map(place.path, (*record.logs.values(), *record.artifacts)))
    if len(files) > _LISTED_FILES:
        files[_LISTED_FILES:] = [f"… {count(len(files) - _LISTED_FILES, 'more file')}"]
    yield Section("Files", [Code("", "\n".join(files))])
    if not record.needs_attention:
        yield output


def _checks(title: str, every: Mapping[str, Check], state: str) -> Section:
    return Section(title, checks.listing({name: check for name, check in every.items() if check.state == state}))


def _settings(record: Record) -> dict[str, Any]:
    """Older results hold every value of `env`."""
    env = record.settings.get("env")
    if not isinstance(env, dict):
        return record.settings
    return record.settings | {"env": {name: variables.shown(name, str(value)) for name, value in env.items()}}


def _values(title: str, values: Mapping[str, Any]) -> Section:
    rows = [
        (name, one_line(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), 1000))
        for name, value in flattened(values)
    ]
    return Section(title, [Facts(rows, "pairs")])

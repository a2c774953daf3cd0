"""A stage's failures, and everything else that it recorded."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any
from xml.etree.ElementTree import Element

from ...base.markup import Node, tag
from ...base.names import family, flattened
from ...base.text import count, duration, figures, one_line, quantity, size
from ...records.results import Check, Record
from .. import facts, summary
from .parts import badge, fold, pairs, table

_UNFOLDED = 8
_LISTED_FILES = 40


def trouble(name: str, record: Record) -> Element:
    failures = facts.new_failures(record)
    return tag(
        "article.trouble",
        tag("h3", name, badge(record.status)),
        tag("p", record.reason),
        tag("p.muted", f"Last progress: {figures(record.progress)}") if record.progress else None,
        _checks(failures, record),
        tag("p.muted", unlisted) if (unlisted := facts.unlisted_tests(record)) else None,
        fold("End of stderr", _output(record.stderr), is_open=not failures) if record.stderr.strip() else None,
        fold("Stacks", tag("pre", record.stacks)) if record.stacks else None,
        _rerun(record),
    )


def known(name: str, record: Record) -> Iterator[Element]:
    for reason, failures in facts.known_failures(record).items():
        title = [tag("span.reason", reason), tag("span.muted", f"{count(len(failures), 'failure')} in {name}")]
        yield fold(title, _checks(failures, record))


def everything(name: str, record: Record) -> Element:
    usage = {}
    if record.usage:
        gpu = record.usage.peak_gpu_bytes
        usage = {"CPU time": duration(record.usage.cpu_secs), "peak RSS": size(record.usage.peak_rss_bytes)}
        usage |= {} if gpu is None else {"peak GPU memory": size(gpu)}
    usage |= {"compile caches": record.compile_cache} if record.compile_cache else {}
    files = [*record.logs.values(), *record.artifacts]
    if len(files) > _LISTED_FILES:
        files[_LISTED_FILES:] = [f"… {count(len(files) - _LISTED_FILES, 'more file')}"]
    attempts = {f"attempt {old.attempt}": f"{old.status}: {old.reason or ''}".strip(": ") for old in record.history}
    parts: dict[str, Node] = {
        "Checks": _checks(record.checks, record),
        "Tests": _values(record.tests.counts) if record.tests else None,
        "Flaky tests": tag("pre", "\n".join(record.tests.flaky)) if record.tests and record.tests.flaky else None,
        "Metrics": _values({key: quantity(metric.value, metric.unit) for key, metric in record.metrics.items()}),
        "Info": _values(record.info),
        "Settings": _values(record.settings),
        "Usage": _values(usage),
        "Earlier attempts": _values(attempts),
        "Files, beside results.json": tag("pre", "\n".join(files)) if files else None,
    }
    tests = sum(record.tests.counts.values()) if record.tests else 0
    amounts = {"check": len(record.checks), "test": tests, "metric": len(record.metrics)}
    held = ", ".join(count(amount, noun) for noun, amount in amounts.items() if amount)
    return fold(
        [tag("span.name", name), tag("span.muted", held)],
        ([tag("h4", title), part] for title, part in parts.items() if part is not None),
        _rerun(record),
    )


def _values(values: Mapping[str, Any]) -> Element | None:
    shown = {
        name: one_line(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), 1000)
        for name, value in flattened(values)
    }
    return pairs(shown) if shown else None


def _output(text: str) -> Element:
    """Scrolled to its end, where the cause is."""
    return tag("div.output", tag("pre", text.rstrip()))


def _rerun(record: Record) -> Node:
    return [tag("h4", "Rerun"), tag("pre.command", record.rerun)] if record.rerun else None


def _checks(checks: Mapping[str, Check], record: Record) -> Node:
    if len(checks) <= _UNFOLDED:
        return _check_table(checks, record) if checks else None
    families: dict[str, dict[str, Check]] = {}
    for name, check in checks.items():
        families.setdefault(family(name), {})[name] = check
    if len(families) == 1 and len(checks) <= 4 * _UNFOLDED:
        return _check_table(checks, record)
    alone = {name: check for members in families.values() if len(members) == 1 for name, check in members.items()}
    folds = []
    for name, members in families.items():
        if len(members) > 1:
            states = Counter(map(summary.check_state, members.values()))
            badges = [badge(state, f"{amount:,} {state}") for state, amount in states.items()]
            folds.append(fold([tag("span.name", name), badges], _check_table(members, record)))
    return [_check_table(alone, record) if alone else None, folds]


def _check_table(checks: Mapping[str, Check], record: Record) -> Element:
    rows: list[list[Node]] = []
    for name, check in sorted(checks.items(), key=lambda item: (item[1].ok, bool(item[1].known))):
        script = check.data.get("script")
        path = script and next((file for file in record.artifacts if file.endswith(f"/{script}")), str(script))
        reproducer = tag("div.muted", "Reproducer: ", tag("code", path)) if path else None
        rows.append([badge(summary.check_state(check)), tag("span.name", name), [check.detail, reproducer]])
    return table("checks", ("State", "Name", "Detail"), rows)

"""Grouping a suite's failures by their error. Pure."""

import os
import re
from collections import Counter, defaultdict
from typing import Any

from jobrunner.base import causes, digests

from .messages import Outcome

# What differs between two failures of one cause: addresses, paths and numbers.
_INCIDENTAL = re.compile(r"0x[0-9a-fA-F]+|(?<![\w.])/[^\s'\"]+|(?<![\w.])-?\d[\d.,]*(?:e[+-]?\d+)?(?<![.,])")
_WRONG_VALUE = re.compile(r"assert\b|AssertionError|Failed\b|DocTestFailure|\[XPASS|.*subtest")
_COMPARISON = re.compile(r"(AssertionError: )?assert\b|AssertionError$|AssertionError: .* (!=|==|not|is not) ")
# The runner bounds what a stage may report. Failures beyond these still count as tests.
_MOST_FAULTS = 50
_MOST_NAME_CHARS = 200_000
_MOST_PATTERNS = 20
_MESSAGE_CHARS = 80


def group(outcomes: list[Outcome]) -> list[dict[str, Any]]:
    """The fields of a fault event for each cause, the most frequent first."""
    by_cause = defaultdict(list)
    for outcome in outcomes:
        if outcome.failed:
            by_cause[outcome.kind, _cause(outcome)].append(outcome)
    cases = Counter(_function(outcome.name) for outcome in outcomes)
    largest = sorted(by_cause.items(), key=lambda item: -len(item[1]))[:_MOST_FAULTS]
    return [_fault(digests.of_value(cause), failures, cases) for cause, failures in largest]


def _cause(failure: Outcome) -> str:
    """A comparison's message holds only its values, so its line of source stands for it."""
    if failure.statement and _COMPARISON.match(failure.headline):
        return failure.statement
    return _generalised(failure.headline)


def _generalised(headline: str) -> str:
    return _INCIDENTAL.sub("*", headline)


def _function(name: str) -> str:
    return name.partition("[")[0]


def _fault(key: str, failures: list[Outcome], cases: Counter[str]) -> dict[str, Any]:
    first = failures[0]
    headline = causes.first_line(first.headline, 160)
    is_wrong_value = not first.kind and _WRONG_VALUE.match(first.headline)
    entry = {"reason": headline, "outcome": first.kind or "wrong"}
    headlines = [_generalised(failure.headline)[:_MESSAGE_CHARS] for failure in failures]
    shared_text = os.path.commonprefix(headlines)  # noqa: RUF071 (messages, not paths)
    if shared_text.strip("* "):
        entry["message"] = shared_text.rstrip("* ")
    patterns = _patterns(failures, cases)
    return {
        "key": key,
        "title": f"{_subject(failures)}: {headline}",
        "severity": "wrong" if is_wrong_value else "crash",
        "checks": _first_names(failures),
        "smallest": first.name,
        "detail": causes.explain(first.headline) or first.statement,
        "traceback": first.message.partition("\n\n")[2].strip(),
        "accept": dict.fromkeys(patterns, entry) if len(patterns) <= _MOST_PATTERNS else {},
    }


def _subject(failures: list[Outcome]) -> str:
    first, others = failures[0].name, len(failures) - 1
    if "::" not in first:
        return f"{first} and {others:,} more cannot be collected" if others else f"{first} cannot be collected"
    return f"{first} and {others:,} more fail" if others else f"{first} fails"


def _patterns(failures: list[Outcome], cases: Counter[str]) -> list[str]:
    """Each test by name, or one pattern for a test function of which every case fails this way."""
    failing = Counter(_function(failure.name) for failure in failures)
    patterns = []
    for failure in failures:
        function = _function(failure.name)
        is_whole = failing[function] == cases[function] > 1 and failure.name.endswith("]")
        patterns.append(f"{function}[*]" if is_whole else failure.name)
    return list(dict.fromkeys(patterns))


def _first_names(failures: list[Outcome]) -> list[str]:
    names, size = [], 0
    for failure in failures:
        size += len(failure.name)
        if size > _MOST_NAME_CHARS:
            break
        names.append(failure.name)
    return names

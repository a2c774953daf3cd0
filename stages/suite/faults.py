"""Grouping a suite's failures by their error. Pure."""

import re
from collections import defaultdict
from typing import Any

from jobrunner.base import causes, digests, patterns

from .messages import Outcome

_WRONG_VALUE = re.compile(r"assert\b|AssertionError|Failed\b|DocTestFailure|\[XPASS|.*subtest")
_COMPARISON = re.compile(r"(AssertionError: )?assert\b|AssertionError$|AssertionError: .* (!=|==|not|is not) ")
# The runner bounds what a stage may report. Failures beyond these still count as tests.
_MOST_FAULTS = 50
_MOST_NAME_CHARS = 200_000


def group(outcomes: list[Outcome]) -> list[dict[str, Any]]:
    """The fields of a fault event for each cause, the most frequent first."""
    by_cause = defaultdict(list)
    for outcome in outcomes:
        if outcome.failed:
            by_cause[outcome.kind, _cause(outcome)].append(outcome)
    largest = sorted(by_cause.items(), key=lambda item: -len(item[1]))[:_MOST_FAULTS]
    return [_fault(digests.of_value(cause), failures) for cause, failures in largest]


def _cause(failure: Outcome) -> str:
    """A comparison's message holds only its values, so its line of source stands for it."""
    if failure.statement and _COMPARISON.match(failure.headline):
        return failure.statement
    return patterns.generalised(failure.headline)


def _fault(key: str, failures: list[Outcome]) -> dict[str, Any]:
    first = failures[0]
    headline = causes.first_line(first.headline, 160)
    is_wrong_value = not first.kind and _WRONG_VALUE.match(first.headline)
    return {
        "key": key,
        "title": f"{_subject(failures)}: {headline}",
        "severity": "wrong" if is_wrong_value else "crash",
        "checks": _first_names(failures),
        "smallest": first.name,
        "detail": causes.explain(first.headline) or first.statement,
        "traceback": first.message.partition("\n\n")[2].strip(),
    }


def _subject(failures: list[Outcome]) -> str:
    first, others = failures[0].name, len(failures) - 1
    if "::" not in first:
        return f"{first} and {others:,} more cannot be collected" if others else f"{first} cannot be collected"
    return f"{first} and {others:,} more fail" if others else f"{first} fails"


def _first_names(failures: list[Outcome]) -> list[str]:
    names, size = [], 0
    for failure in failures:
        size += len(failure.name)
        if size > _MOST_NAME_CHARS:
            break
        names.append(failure.name)
    return names

"""Which failures a stage's `known` entries excuse. Pure."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..base import patterns
from ..job.spec import Known
from ..job.yamlfile import Text
from ..records.results import FailingCase


@dataclass(frozen=True)
class Failure:
    """One failing case of a check or test, and the entry that excuses it."""

    name: str
    is_test: bool
    case: FailingCase
    excuse: Known | None


def entries_for(name: str, known: Mapping[str, Sequence[Known]], *, in_full: bool) -> list[Known]:
    """With `in_full`, patterns with an open end are passed over."""
    return [
        entry
        for pattern, entries in known.items()
        if patterns.matches(name, pattern) and not (in_full and pattern.endswith("*"))
        for entry in entries
    ]


def excuse(case: FailingCase, entries: Sequence[Known]) -> Known | None:
    """Prefers an entry that names the outcome, since then the outcome is no surprise."""
    matching = [entry for entry in entries if _matches(case, entry)]
    return min(matching, key=lambda entry: entry.outcome is None, default=None)


def reason(failures: Iterable[Failure]) -> str | None:
    """Why all of these are expected, or None if one is not."""
    reasons = {}
    for failure in failures:
        if failure.excuse is None:
            return None
        reasons[failure.excuse.reason] = True
    return "; ".join(reasons) or None


def _matches(case: FailingCase, entry: Known) -> bool:
    if entry.outcome is not None and entry.outcome != case.outcome:
        return False
    if entry.message is not None and not patterns.matches(case.message, f"*{entry.message}*"):
        return False
    return all(axis in case.where and _allows(wanted, case.where[axis]) for axis, wanted in entry.where.items())


def _allows(wanted: Any, actual: Any) -> bool:
    """A list stands for itself, such as a shape, or for any of its items."""
    if _is_same(wanted, actual):
        return True
    return isinstance(wanted, list) and any(_is_same(choice, actual) for choice in wanted)


def _is_same(wanted: Any, actual: Any) -> bool:
    """Quotes make no difference: "1" is 1, and 1e-05 is the label "1e-05"."""
    wanted, actual = (Text(value).guess() if isinstance(value, str) else value for value in (wanted, actual))
    return bool(wanted == actual) and isinstance(wanted, bool) == isinstance(actual, bool)  # to Python, True is 1

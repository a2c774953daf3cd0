"""Which failures a stage's `known` entries excuse. Pure."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..base import patterns
from ..job.spec import Known
from ..job.yamlfile import Text
from ..records.results import FailingCase


@dataclass(frozen=True)
class Failure:
    """One failing case of a check or test. `entries` are those whose pattern matches its name."""

    name: str
    is_test: bool
    case: FailingCase
    entries: Sequence[Known] = ()
    #: Set if the check failed because its process stopped. It is empty if that left no traceback.
    stack: str | None = None

    @cached_property
    def excuses(self) -> list[Known]:
        """The entries that accept it, or none. Each wrong tensor needs one that allows its error."""
        if not self.case.errors:
            return [entry for entry in self._about_this_case if not entry.tensor and entry.error is None][:1]
        found = []
        for tensor, error in self.case.errors.items():
            allowing = [entry for entry in self._about(tensor) if entry.error is None or error <= entry.error]
            if not allowing:
                return []
            found.append(allowing[0])
        return found

    def outgrown(self) -> Iterator[tuple[str, float, float]]:
        """Each tensor that is known to be wrong and is now further off, with its error and the most allowed."""
        for tensor, error in self.case.errors.items():
            bounds = [math.inf if entry.error is None else entry.error for entry in self._about(tensor)]
            if bounds and error > max(bounds):
                yield tensor, error, max(bounds)

    @cached_property
    def _about_this_case(self) -> list[Known]:
        """Those that say most come first, since the failure is then no surprise."""
        matching = (entry for entry in self.entries if is_about(entry, self.case))
        return sorted(matching, key=lambda entry: (entry.outcome is None, entry.error is None))

    def _about(self, tensor: str) -> list[Known]:
        return [
            entry
            for entry in self._about_this_case
            if not entry.tensor or any(patterns.matches(tensor, pattern) for pattern in entry.tensor)
        ]


def entries_for(name: str, known: Mapping[str, Sequence[Known]], *, in_full: bool = False) -> list[Known]:
    """With `in_full`, patterns with an open end are passed over."""
    return [
        entry
        for pattern, entries in known.items()
        if patterns.matches(name, pattern) and not (in_full and pattern.endswith("*"))
        for entry in entries
    ]


def reason(failures: Iterable[Failure]) -> str | None:
    """Why all of these are expected, or None if one is not."""
    reasons: dict[str, None] = {}
    for failure in failures:
        if not failure.excuses:
            return None
        reasons |= dict.fromkeys(entry.reason for entry in failure.excuses)
    return "; ".join(reasons) or None


def is_about(entry: Known, case: FailingCase) -> bool:
    """Whatever the tensors and their errors."""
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

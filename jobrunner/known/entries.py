"""The `known` entries that accept a fault as it is today, and as little else as they can. Pure."""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from ..base import limits, patterns
from ..base.text import one_line
from .matching import Failure

Entry = dict[str, Any]
#: An error has grown once it is this many times what it was. Less is taken for another draw, or other hardware.
GROWTH = 2
# Cases that are this many times further off than the plainest get entries of their own.
_SPREAD = 3
# From here on nothing is left of the right answer, and errors differ by chance.
_WHOLLY_WRONG = 0.5
_MESSAGE_CHARS, _REASON_CHARS = 80, 160


class Names:
    """All the checks and tests of a stage. A pattern may stand for a fault's names if it matches none of the others."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = set(names)
        self._matches = Counter(pattern for name in self._names for pattern in _patterns_for(name))

    def shortened(self, errors: Mapping[str, float]) -> dict[str, str]:
        """`errors` has each name's worst. Names share a pattern, and so a bound, only if they are about as far off."""
        matched: dict[str, list[float]] = defaultdict(list)
        for name in errors.keys() & self._names:
            for pattern in _patterns_for(name):
                matched[pattern].append(errors[name])
        usable = {
            pattern
            for pattern, sizes in matched.items()
            if len(sizes) == self._matches[pattern] > 1 and max(sizes) <= _SPREAD * min(sizes)
        }
        return {name: next((each for each in _patterns_for(name) if each in usable), name) for name in errors}


def _patterns_for(name: str) -> list[str]:
    """Widest first: every case of a test function; every subject of a check, or every variant of one optimizer."""
    if "::" in name:
        function, bracket, _ = name.partition("[")
        return [f"{function}[*]"] if bracket and name.endswith("]") else []
    check, slash, subject = name.rpartition("/")
    if not slash:
        return []
    return [f"{check}/*", *([f"{check}/{subject.partition('-')[0]}-*"] if "-" in subject else [])]


class _Wrong(NamedTuple):
    """One tensor of a failing case. A failure that is not about a tensor has "" here, and an infinite error."""

    failure: Failure
    tensor: str
    error: float


class Hints(Protocol):
    """What a stage may know of a fault, to make its entries few and narrow."""

    #: What it needs of a case's `where`.
    axes: list[str]
    #: Patterns that stand for its checks.
    patterns: list[str]
    #: What only its own messages say.
    words: str


def accepting(failures: Sequence[Failure], reason: str, names: Names, hints: Hints) -> dict[str, list[Entry]]:
    """By pattern. A fault of too many checks gets none."""
    worst: dict[str, float] = defaultdict(float)
    for failure in failures:
        worst[failure.name] = max([worst[failure.name], *failure.case.errors.values()])
    scopes = names.shortened(worst)
    scopes |= {name: pattern for pattern in hints.patterns for name in patterns.select(scopes, pattern)}
    if len(set(scopes.values())) > limits.LISTED_FAULT_CHECKS:
        return {}
    groups: dict[tuple[str, str, str], list[_Wrong]] = defaultdict(list)
    for failure in failures:
        for tensor, error in (failure.case.errors or {"": math.inf}).items():
            groups[scopes[failure.name], failure.case.outcome, tensor].append(_Wrong(failure, tensor, error))

    found: dict[str, list[Entry]] = defaultdict(list)
    for (scope, _, _), group in sorted(groups.items()):
        for pattern, members, more_axes in _levels(scope, group):
            for alike in _by_bound(members):
                _add(
                    found[pattern],
                    _entry(one_line(reason, _REASON_CHARS), alike, [*hints.axes, *more_axes], hints.words),
                )
    return dict(sorted(found.items()))


def _levels(scope: str, group: list[_Wrong]) -> Iterator[tuple[str, list[_Wrong], list[str]]]:
    """One bound for all would be that of the worst case, and would let the ordinary ones grow as far."""
    unusual = _unusual_axes(group)
    fewest = min(map(len, unusual))
    plain_error = max(each.error for each, axes in zip(group, unusual, strict=True) if len(axes) == fewest)
    most = math.inf if plain_error >= _WHOLLY_WRONG else _SPREAD * plain_error
    yield scope, [each for each in group if each.error <= most], []

    worse: dict[str, list[tuple[_Wrong, set[str]]]] = defaultdict(list)
    for each, axes in zip(group, unusual, strict=True):
        if each.error > most:
            name = each.failure.name
            narrower = max(scope, f"{name.rpartition('/')[0]}/*", key=len)
            worse[narrower if axes else name].append((each, axes))
    for pattern, members in worse.items():
        shared_axes = set.intersection(*(axes for _, axes in members))
        yield pattern, [each for each, _ in members], sorted(shared_axes)


def _unusual_axes(group: list[_Wrong]) -> list[set[str]]:
    """For each case, the axes on which it differs from most of the others."""
    wheres: list[Mapping[str, Any]] = [each.failure.case.where for each in group]
    axes = {axis for where in wheres for axis in where}
    usual = {axis: Counter(repr(where.get(axis)) for where in wheres).most_common(1)[0][0] for axis in axes}
    return [{axis for axis in axes if repr(where.get(axis)) != usual[axis]} for where in wheres]


def _by_bound(members: list[_Wrong]) -> Iterable[list[_Wrong]]:
    """Where no number can bound an entry, its message must, so those messages have to begin alike."""
    alike: dict[str | None, list[_Wrong]] = defaultdict(list)
    for each in members:
        alike[None if math.isfinite(each.error) else _message(each).partition(" ")[0]].append(each)
    return alike.values()


def _message(wrong: _Wrong) -> str:
    first_line = wrong.failure.case.message.strip().partition("\n")[0]
    return patterns.generalised(first_line.partition(";")[0])[:_MESSAGE_CHARS]


def _entry(reason: str, members: list[_Wrong], axes: Sequence[str], words: str) -> Entry:
    cases = [each.failure.case for each in members]
    entry: Entry = {"reason": reason, "outcome": cases[0].outcome}
    if members[0].tensor:
        entry["tensor"] = members[0].tensor
    if math.isfinite(worst := max(each.error for each in members)):
        entry["error"] = _rounded_up(GROWTH * worst)
    shared_axes = [axis for axis in axes if all(axis in case.where for case in cases)]
    if where := {axis: _values([case.where[axis] for case in cases]) for axis in shared_axes}:
        entry["where"] = where
    if not math.isfinite(worst):
        shared = os.path.commonprefix([_message(each) for each in members])  # noqa: RUF071 (messages, not paths)
        if shared.strip("* "):
            entry["message"] = shared.strip("* ")
    elif words and all(words in case.message for case in cases):
        entry["message"] = words
    return entry


def _values(values: list[Any]) -> Any:
    """In an order that does not depend on which case ran first."""
    distinct = {repr(value): value for value in values}.values()
    ordered = sorted(distinct, key=lambda value: (0, value) if type(value) in (int, float) else (1, repr(value)))
    return ordered[0] if len(ordered) == 1 and not isinstance(ordered[0], list | tuple) else ordered


def _rounded_up(value: float) -> float:
    """To two digits."""
    if not value:
        return 0.0
    unit = 10.0 ** (math.floor(math.log10(value)) - 1)
    return float(f"{math.ceil(value / unit) * unit:.2g}")


def _add(entries: list[Entry], entry: Entry) -> None:
    """Entries that differ only in their tensor become one."""
    for earlier in entries:
        if "tensor" in earlier and "tensor" in entry and earlier | {"tensor": None} == entry | {"tensor": None}:
            tensors = earlier["tensor"]
            earlier["tensor"] = [*([tensors] if isinstance(tensors, str) else tensors), entry["tensor"]]
            return
    entries.append(entry)

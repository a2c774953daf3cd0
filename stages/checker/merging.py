"""One fault from what several investigations found of it, as when a scan checks four calls of one function. Pure."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from .results import Fault


def merged(parts: Sequence[Fault]) -> Fault:
    """It is told in the words of the part that has a reproducer, and its `known` entries accept every part."""
    accept: dict[str, dict[str, Any]] = {}
    ordered = sorted(parts, key=lambda part: part.reproducer is None)
    for part in ordered:
        for pattern, entry in part.accept.items():
            accept[pattern] = _widened(accept[pattern], entry) if pattern in accept else entry
    return replace(ordered[0], checks=sorted({check for part in parts for check in part.checks}), accept=accept)


def _widened(entry: dict[str, Any], other: dict[str, Any]) -> dict[str, Any]:
    """The narrowest entry that accepts what both do."""
    shared = {key: value for key, value in entry.items() if key == "reason" or other.get(key) == value}
    where, other_where = entry.get("where", {}), other.get("where", {})
    if either := {axis: _either(where[axis], other_where[axis]) for axis in where if axis in other_where}:
        shared["where"] = either
    return {key: shared[key] for key in entry if key in shared}


def _either(wanted: Any, other: Any) -> Any:
    """A list stands for any of its items."""
    if wanted == other:
        return wanted
    choices, others = (each if isinstance(each, list) else [each] for each in (wanted, other))
    return choices + [choice for choice in others if choice not in choices]

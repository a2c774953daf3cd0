"""Naming a session's tests, and describing them so that two processes can tell whether they have the same ones."""

import re
from collections import Counter
from contextlib import suppress
from typing import Any

import pytest

from jobrunner.base import digests

from .messages import Collection, Outcome

_ADDRESS = re.compile(r"0x[0-9a-fA-F]{6,}")
_DEEPEST = 4


def describe(session: pytest.Session, uncollected: list[Outcome], deselected: int) -> Collection:
    names = _unique_names(session.items)
    identities = sorted(zip(names, map(_parameters, session.items), strict=True))
    end_hooks = _added_to(session.config.hook.pytest_sessionfinish)
    if _limits_warnings(session.config):
        end_hooks.append("max_warnings")
    loop_hooks = _added_to(session.config.hook.pytest_runtestloop)
    if session.config.option.collectonly:
        loop_hooks.append("--collect-only")
    digest = digests.of_value([identities, sorted(outcome.name for outcome in uncollected)])
    return Collection(names, uncollected, digest, loop_hooks, end_hooks, deselected)


def _unique_names(items: list[pytest.Item]) -> list[str]:
    seen: Counter[str] = Counter()
    names = []
    for item in items:
        seen[item.nodeid] += 1
        names.append(item.nodeid if seen[item.nodeid] == 1 else f"{item.nodeid} #{seen[item.nodeid]}")
    return names


def _parameters(item: pytest.Item) -> list[str]:
    """Those that the id only numbers, as `dtype0` does: the number may stand for another value in another process."""
    callspec = getattr(item, "callspec", None)
    if callspec is None:
        return []
    return [_stable_text(value) for name, value in callspec.params.items() if name in callspec.id]


def _stable_text(value: Any, depth: int = 0) -> str:
    """A repr without what differs between equal collections: addresses, a set's order, an array's random content."""
    if depth > _DEEPEST:
        return ""
    if isinstance(value, dict):
        return _stable_text(list(value.items()), depth)
    if isinstance(value, list | tuple):
        return str([_stable_text(item, depth + 1) for item in value])
    if isinstance(value, set | frozenset):
        return str(sorted(_stable_text(item, depth + 1) for item in value))
    with suppress(Exception):  # a test's parameter may be broken on purpose
        if hasattr(type(value), "shape"):
            return f"{value.shape} {getattr(value, 'dtype', '')}"
        return _ADDRESS.sub("", repr(value))
    return type(value).__name__


def _added_to(hook: Any) -> list[str]:
    """The modules that implement this hook, other than pytest's and ours."""
    modules = {str(implementation.function.__module__) for implementation in hook.get_hookimpls()}
    return sorted(module for module in modules if not module.startswith(("_pytest.", f"{__package__}.")))


def _limits_warnings(config: pytest.Config) -> bool:
    try:
        return config.getoption("max_warnings") is not None or config.getini("max_warnings") not in (None, "")
    except ValueError:  # a pytest without that option
        return False

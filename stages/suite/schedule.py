"""In which order workers take the tests. Pure."""

import random
from collections import defaultdict, deque
from collections.abc import Container, Iterable

_BATCH = 8
_SMALL_FILE = 32


def batches(names: list[str], workers: int) -> list[list[str]]:
    """Shuffled, because neighbours compile the same kernels: workers that ran them together would wait on each other.

    A small file stays whole and in order, which keeps its fixtures and any reliance on order working.
    """
    if workers == 1:
        return [names] if names else []
    found, free = [], loose(names, workers)
    for tests in _by_file(names):
        size = _BATCH if tests[0] in free else len(tests)
        found += [tests[start : start + size] for start in range(0, len(tests), size)]
    random.Random(0).shuffle(found)
    return found


def loose(names: list[str], workers: int) -> set[str]:
    """The tests that may run apart from the rest of their file."""
    files = _by_file(names) if workers > 1 else []
    return {name for tests in files if len(tests) > _SMALL_FILE or len(files) < workers for name in tests}


def take_over(reserved: Iterable[deque[str]], free: Container[str]) -> str | None:
    """Takes the last test of the worker with most left. Slow tests are often neighbours, and so share a batch.

    A worker keeps its next test, which pytest has been told of.
    """
    longest = max((tests for tests in reserved if len(tests) > 1 and tests[-1] in free), key=len, default=None)
    return longest.pop() if longest else None


def _by_file(names: list[str]) -> list[list[str]]:
    files = defaultdict(list)
    for name in names:
        files[name.partition("::")[0]].append(name)
    return list(files.values())

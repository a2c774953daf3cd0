"""The order in which tests are handed to workers. Pure."""

import random
from collections import defaultdict

_BATCH = 8
_SMALL_FILE = 32


def batches(names: list[str], workers: int) -> list[list[str]]:
    """Shuffled, because neighbours compile the same kernels: workers that ran them together would wait on each other.

    A small file stays whole and in order, which keeps its fixtures and any reliance on order working.
    """
    if workers == 1:
        return [names] if names else []
    files = defaultdict(list)
    for name in names:
        files[name.partition("::")[0]].append(name)
    found = []
    for tests in files.values():
        size = len(tests) if len(tests) <= _SMALL_FILE and len(files) >= workers else _BATCH
        found += [tests[start : start + size] for start in range(0, len(tests), size)]
    random.Random(0).shuffle(found)
    return found

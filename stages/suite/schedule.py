"""When tests are shared among workers, and in which order. Pure."""

import random
from collections import defaultdict

#: A suite whose tests take less than this in all is always judged in pytest's own order.
QUICK_SECS = 10.0
_WORTH_SHARING_SECS = 60.0
_BATCH = 8
_SMALL_FILE = 32


def is_worth_sharing(secs: float, tests_run: int, tests_left: int) -> bool:
    """Whether, at the pace so far, the tests that are left would keep one process busy for long."""
    return secs >= QUICK_SECS and secs / tests_run * tests_left >= _WORTH_SHARING_SECS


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
        stays_whole = len(tests) <= _SMALL_FILE and len(files) >= workers
        size = len(tests) if stays_whole else _BATCH
        found += [tests[start : start + size] for start in range(0, len(tests), size)]
    random.Random(0).shuffle(found)
    return found

"""In which order workers take the tests. Pure."""

import random
from collections import defaultdict, deque
from collections.abc import Container, Iterable

_BATCH = 8
_SMALL_FILE = 32
_SLOW_SECS = 0.5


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


class Backlog:
    """The batches that wait. One of each test function goes first, to learn which are slow, and then the slow ones.

    Left to chance, a slow batch may begin last, and the other workers would wait for it.
    """

    def __init__(self, batches: Iterable[list[str]] = ()) -> None:
        self._of_function: defaultdict[str, deque[list[str]]] = defaultdict(deque)
        self._untried: deque[str] = deque()
        self._turns: deque[str] = deque()
        self._times: defaultdict[str, tuple[int, float]] = defaultdict(lambda: (0, 0.0))
        self._slow: dict[str, float] = {}
        self._count = 0
        for batch in batches:
            function = _function_of(batch[0])
            (self._turns if self._of_function[function] else self._untried).append(function)
            self._of_function[function].append(batch)
            self._count += 1

    def __len__(self) -> int:
        return self._count

    def hear(self, name: str, secs: float) -> None:
        function = _function_of(name)
        runs, total = self._times[function]
        self._times[function] = runs + 1, total + secs
        self._slow.pop(function, None)
        if (mean := (total + secs) / (runs + 1)) >= _SLOW_SECS and self._of_function[function]:
            self._slow[function] = mean

    def take(self) -> list[str]:
        while not self._of_function[function := self._next_function()]:
            self._slow.pop(function, None)
        self._count -= 1
        return self._of_function[function].popleft()

    def put_back(self, batch: list[str]) -> None:
        """It goes next."""
        function = _function_of(batch[0])
        self._of_function[function].appendleft(batch)
        self._untried.appendleft(function)
        self._count += 1

    def _next_function(self) -> str:
        if self._untried:
            return self._untried.popleft()
        return max(self._slow, key=self._slow.__getitem__) if self._slow else self._turns.popleft()


def _function_of(name: str) -> str:
    return name.partition("[")[0]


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

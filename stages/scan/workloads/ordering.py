"""The order in which a suite is sampled, so that its first minute shows the most. Pure."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import PurePath
from typing import Any


@dataclass(frozen=True)
class Case:
    """One test. `function` is the same for all that come from one parametrised function."""

    name: str
    function: str
    parameters: dict[str, Any]
    expects_error: bool = False


def files(paths: Iterable[str], kernel_modules: Iterable[str]) -> list[str]:
    """First those that are named after a module with kernels. Folders take turns, as one may repeat another."""
    words = {word for module in kernel_modules for word in module.split(".")[1:]}
    by_folder = defaultdict(list)
    for path in sorted(paths):
        by_folder[PurePath(path).parent].append(path)

    def is_unrelated(path: str) -> bool:
        return PurePath(path).stem.removeprefix("test_").removesuffix("_test") not in words

    return sorted(_in_turns(list(by_folder.values())), key=is_unrelated)


def tests(cases: Sequence[Case]) -> list[str]:
    """Functions take turns. Those that expect an error come last, as their calls are dropped."""
    by_function = defaultdict(list)
    for case in cases:
        by_function[case.function].append(case)
    ordered = _in_turns([_small_and_varied_first(group) for group in by_function.values()])
    return [case.name for case in sorted(ordered, key=lambda case: case.expects_error)]


def _in_turns(groups: list[list[Any]]) -> list[Any]:
    return [item for turn in zip_longest(*groups) for item in turn if item is not None]


def _small_and_varied_first(cases: list[Case]) -> list[Case]:
    seen: set[tuple[str, str]] = set()
    varied: list[Case] = []
    rest: list[Case] = []
    for case in sorted(cases, key=_size):
        options = {(name, repr(value)) for name, value in case.parameters.items() if not any(_sizes(value))}
        is_varied = not varied or not options <= seen
        (varied if is_varied else rest).append(case)
        seen |= options
    return varied + rest


def _sizes(value: Any) -> Iterator[int]:
    """The whole numbers in a parameter, taken to be sizes."""
    if type(value) is int and value > 0:
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _sizes(item)


def _size(case: Case) -> int:
    return math.prod(_sizes(list(case.parameters.values())))

"""Matching the tests that are gone from a suite with those that are new in it."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple

from .model import Rename

_LEAST_LIKENESS = 0.5
_WORD = re.compile(r"[^\W_]+")
_MOST_PAIRS = 100_000  # of a gone and a new test that are weighed word by word, which takes about a second


class _Id(NamedTuple):
    """`tests/test_a.py::TestB::test_c[d]`, in lower case."""

    file: str
    classes: str
    function: str
    parameters: str


_MOVES: tuple[Callable[[_Id], Hashable], ...] = (
    lambda test: (test.file, test.function, test.parameters),  # to another class
    lambda test: (test.classes, test.function, test.parameters),  # to another file
    lambda test: (test.file.rpartition("/")[2], test.function, test.parameters),  # to another folder and class
    lambda test: (test.function, test.parameters),
)


def find(stage: str, before: Mapping[str, str], after: Mapping[str, str]) -> list[Rename]:
    """Both map a test's id to its state. A guess pairs only equal states, so it invents no fix and no failure."""
    gone = {name: _parse(name) for name in before if name not in after and "::" in name}
    added = {name: _parse(name) for name in after if name not in before and "::" in name}
    found = []

    def take(pairs: Iterable[tuple[str, str]], *, is_guess: bool) -> None:
        for old, new in list(pairs):
            if old in gone and new in added and (before[old] == after[new] or not is_guess):
                del gone[old], added[new]
                found.append(Rename(stage, old, new, is_guess))

    for key in _MOVES:
        take(_only_matches(_grouped(gone, key), _grouped(added, key)), is_guess=False)
    take(_same_parameters(gone, added), is_guess=True)
    added_by_file = _grouped(added, lambda test: test.file)
    files = [(olds, added_by_file.get(file, [])) for file, olds in _grouped(gone, lambda test: test.file).items()]
    pairs_left = _MOST_PAIRS
    for olds, news in sorted(files, key=lambda file: len(file[0]) * len(file[1])):
        pairs_left -= len(olds) * len(news)
        if news and pairs_left >= 0:
            take(_alike({name: gone[name] for name in olds}, {name: added[name] for name in news}), is_guess=True)
    return found


def _parse(name: str) -> _Id:
    file, _, rest = name.casefold().partition("::")
    path, _, parameters = rest.partition("[")
    classes, _, function = path.rpartition("::")
    return _Id(file, classes, function, parameters)


def _grouped(tests: Mapping[str, _Id], key: Callable[[_Id], Hashable]) -> dict[Hashable, list[str]]:
    groups = defaultdict(list)
    for name, test in tests.items():
        groups[key(test)].append(name)
    return groups


def _only_matches(olds: Mapping[Hashable, list[str]], news: Mapping[Hashable, list[str]]) -> Iterator[tuple[str, str]]:
    for key, names in olds.items():
        if len(names) == len(news.get(key, [])) == 1:
            yield names[0], news[key][0]


def _same_parameters(gone: Mapping[str, _Id], added: Mapping[str, _Id]) -> Iterator[tuple[str, str]]:
    """A function that took several sets of parameters, and the one new function in its file that takes just those."""

    def keyed(tests: Mapping[str, _Id]) -> dict[Hashable, list[str]]:
        groups: dict[Hashable, list[str]] = defaultdict(list)
        for names in _grouped(tests, lambda test: (test.file, test.classes, test.function)).values():
            every = frozenset(tests[name].parameters for name in names)
            if len(every) > 1:
                for name in names:
                    groups[tests[name].file, every, tests[name].parameters].append(name)
        return groups

    return _only_matches(keyed(gone), keyed(added))


def _alike(gone: Mapping[str, _Id], added: Mapping[str, _Id]) -> list[tuple[str, str]]:
    """Most alike first. One function with other parameters is no rename: it tests something else."""
    words = {name: _Words.of(test) for name, test in {**gone, **added}.items()}
    scored = []
    for old in gone:
        for new in added:
            if gone[old].function != added[new].function and _may_be_one_test(words[old], words[new]):
                scored.append((-_likeness(words[old], words[new]), old, new))
    return [(old, new) for _, old, new in sorted(scored)]


class _Words(NamedTuple):
    function: set[str]
    every: Counter[str]

    @classmethod
    def of(cls, test: _Id) -> "_Words":
        function = [word for word in _WORD.findall(test.function) if word != "test"]
        return cls(set(function), Counter([*function, *_WORD.findall(test.parameters)]))


def _likeness(old: _Words, new: _Words) -> float:
    return (old.every & new.every).total() / max(1, (old.every | new.every).total())


def _may_be_one_test(old: _Words, new: _Words) -> bool:
    """Words were only added or only dropped; or a parameter became part of the function's name, or the reverse.

    One word for another, as in test_resume_of_sgd and test_resume_of_adam, makes another test.
    """
    if _likeness(old, new) < _LEAST_LIKENESS:
        return False
    only_old, only_new = old.every - new.every, new.every - old.every
    if not only_old or not only_new:
        return True
    return _names_a_parameter(old, only_old, new, only_new) or _names_a_parameter(new, only_new, old, only_old)


def _names_a_parameter(named: _Words, own: Counter[str], other: _Words, others: Counter[str]) -> bool:
    """As test_bf16_step does for test_step[bfloat16]. `own` and `others` are the words that the two do not share."""
    parameters = others.keys() - other.function
    return any(_abbreviates(word, parameter) for word in named.function & own.keys() for parameter in parameters)


def _abbreviates(short: str, word: str) -> bool:
    return len(short) >= 3 and re.fullmatch(".*".join(short), word) is not None

"""Name patterns. Only `*` and `?` are special, because test ids are full of brackets."""

from collections.abc import Iterable
from fnmatch import fnmatchcase


def matches(name: str, pattern: str) -> bool:
    return fnmatchcase(name, pattern.replace("[", "[[]"))


def select(names: Iterable[str], pattern: str) -> list[str]:
    return [name for name in names if matches(name, pattern)]

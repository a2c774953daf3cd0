"""Name patterns. Only `*` and `?` are special, because test ids are full of brackets."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

# What differs between two failures of one cause: addresses, paths and numbers.
_INCIDENTAL = re.compile(r"0x[0-9a-fA-F]+|(?<![\w.])/[^\s'\"]+|(?<![\w.])-?\d[\d.,]*(?:e[+-]?\d+)?(?<![.,])")


def matches(name: str, pattern: str) -> bool:
    return fnmatchcase(name, pattern.replace("[", "[[]"))


def select(names: Iterable[str], pattern: str) -> list[str]:
    return [name for name in names if matches(name, pattern)]


def generalised(message: str) -> str:
    """A pattern for this message and others like it."""
    return _INCIDENTAL.sub("*", message)

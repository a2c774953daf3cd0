"""Made-up strings and numbers in place of a recorded call's private ones.

The checker plans, names and writes everything with the stand-ins. Only the call itself gets the real values.
"""

import copy
import enum
import math
import numbers
from collections.abc import Callable, Collection, Iterator
from typing import Any

import torch

from . import made_up

_SMALL = 8  # an axis, a stride or the width of a window
_LONGEST_TEXT = 200
_SHORTEST_PART_OF_A_KEY = 4


class StandIn:
    original: Any
    #: The built-in type that it is one of.
    plain: Callable[[Any], Any]

    def passed(self) -> Any:
        """What a call is given."""
        return self.original


class Object(StandIn):
    """A config, a module or a cache. Nothing is made up in its place, and each call gets a copy of its own."""

    plain = staticmethod(lambda itself: itself)

    def __init__(self, original: Any) -> None:
        self.original = original

    def __repr__(self) -> str:
        return f"<{type(self.original).__name__}>"

    def passed(self) -> Any:
        return copy.deepcopy(self.original)


class _Text(StandIn, str):
    plain = str


class _Integer(StandIn, int):
    plain = int


class _Float(StandIn, float):
    plain = float


def _standing_for(real: Any, made: str | float) -> Any:
    stand_in = {str: _Text, int: _Integer, float: _Float}[type(made)](made)
    stand_in.original = real
    return stand_in


def mapped(function: Callable[[Any], Any], value: Any, of_keys: Callable[[Any], Any] | None = None) -> Any:
    """Replaces each leaf of nested lists, tuples and dicts, and each key."""
    if isinstance(value, dict):
        return {(of_keys or function)(key): mapped(function, item, of_keys) for key, item in value.items()}
    if isinstance(value, list | tuple) and not isinstance(value, torch.Size):
        items = [mapped(function, item, of_keys) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    return function(value)


def leaves(value: Any) -> list[Any]:
    """The keys of dicts are among them."""
    found: list[Any] = []
    mapped(found.append, value)
    return found


def replaced(function: Callable[[StandIn], Any], value: Any) -> Any:
    return mapped(lambda leaf: function(leaf) if isinstance(leaf, StandIn) else leaf, value)


def hidden_key(key: Any, stand_ins: Collection[StandIn]) -> Any:
    """A key of a result, which the library may have made from an argument."""
    for each in stand_ins:
        if type(key) is type(each.original) and key == each.original:
            return each
    for each in stand_ins:
        if isinstance(key, str) and isinstance(each.original, str) and len(each.original) >= _SHORTEST_PART_OF_A_KEY:
            key = key.replace(each.original, str(each))
    return key


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool | enum.Enum)


class Hider:
    """For the arguments of one call, whose tensors have these `sizes`.

    `is_spelled` says whether a string or a float is one of the library's own.
    """

    def __init__(self, sizes: Collection[int], is_spelled: Callable[[Any], bool]) -> None:
        self._sizes, self._is_spelled = sizes, is_spelled
        self._texts: dict[Any, StandIn] = {}

    def hide(self, argument: Any) -> Any:
        if type(argument) is dict and all(self._key(key) is key for key in argument):  # named settings
            return {key: self.hide(item) for key, item in argument.items()}
        given: list[Any] = []
        mapped(given.append, argument, of_keys=lambda key: key)
        hidden = self._numbers(list(filter(_is_number, given)))
        return mapped(lambda leaf: next(hidden) if _is_number(leaf) else self._text(leaf), argument, self._key)

    def _text(self, value: Any) -> Any:
        is_text = isinstance(value, str | bytes) and not isinstance(value, enum.Enum)
        return self._made_up_text(value) if is_text and value and not self._is_spelled(value) else value

    def _made_up_text(self, real: Any) -> StandIn:
        """Of the same length where there is room, and equal only where the real ones are."""
        if real not in self._texts:
            number, length = len(self._texts) + 1, min(len(str(real)), _LONGEST_TEXT)
            stem = f"made-up-{number}" if length >= len(f"made-up-{number}") else f"x{number}"
            self._texts[real] = _standing_for(real, stem.ljust(length, "x"))
        return self._texts[real]

    def _key(self, key: Any) -> Any:
        if isinstance(key, tuple) or (_is_number(key) and abs(key) > _SMALL):
            return self._made_up_text(key)
        return self._text(key)

    def _numbers(self, given: list[Any]) -> Iterator[Any]:
        """One or two are options, unless they have many digits. More are data, unless they make up a shape."""
        if len(given) <= 2:
            is_public = [self._is_option(number) for number in given]
            made = [made_up.rounded(number) for number in given]
        else:
            could_be_a_shape = len(given) <= _SMALL
            is_split = sum(given) in self._sizes
            is_public = [could_be_a_shape and (is_split or self._is_extent(number)) for number in given]
            made = made_up.numbers_like(given, self._sizes)
        for number, stand_in, stays in zip(given, made, is_public, strict=True):
            kind = int if isinstance(number, numbers.Integral) else float
            yield number if stays or not math.isfinite(number) else _standing_for(number, kind(stand_in))

    def _is_extent(self, number: Any) -> bool:
        if not isinstance(number, numbers.Integral):
            return False
        return number in self._sizes or abs(int(number)) <= _SMALL or int(number).bit_count() == 1

    def _is_option(self, number: Any) -> bool:
        if number in self._sizes or made_up.is_round(number):
            return True
        if isinstance(number, numbers.Integral):
            return number % 64 == 0 and number < 1 << 16  # a block or a group
        # A scale such as 1 / n or 1 / sqrt(n).
        is_scale = number > 0 and any(math.isclose(number**-power, size) for power in (1, 2) for size in self._sizes)
        return is_scale or self._is_spelled(number)

"""Which values to try for a keyword, from its default and its annotation."""

import enum
import inspect
import types
import typing
from collections.abc import Callable
from typing import Any, Literal

from ..outline import Trust

IGNORE_INDEX = "ignore_index"
_USUAL_IGNORE_INDEX = -100
# Words that stand for each other. With the name beside them they are likely to be valid, and else they are guesses.
_USUAL_WORDS = {"reduction": ["mean", "sum", "none"], "approximate": ["none", "tanh"]}
_AXES, _NUMBERS_THOUGH_NONE = ("dim", "axis"), ("scale", "softcap", "sm_scale", "softmax_scale", "temperature")
_EPSILON = 1e-3
_KEYWORD_KINDS = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


def _signature(function: Callable[..., Any] | None) -> list[inspect.Parameter]:
    """Many functions written in C have none."""
    try:
        return list(inspect.signature(function).parameters.values()) if function is not None else []
    except (TypeError, ValueError):
        return []


def parameters(function: Callable[..., Any] | None) -> dict[str, inspect.Parameter]:
    """The named ones."""
    return {
        each.name: each for each in _signature(function) if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    }


def takes_any(function: Callable[..., Any]) -> bool:
    """Whether it has `**kwargs`. Those of an autograd.Function's `apply` and of an operator are torch's own."""
    is_torch = str(getattr(function, "__module__", "")).startswith("torch.")
    return not is_torch and any(each.kind == each.VAR_KEYWORD for each in _signature(function))


def with_defaults(found: dict[str, inspect.Parameter]) -> dict[str, inspect.Parameter]:
    return {
        name: each for name, each in found.items() if each.default is not each.empty and each.kind in _KEYWORD_KINDS
    }


def annotation_of(function: Callable[..., Any] | None, name: str) -> Any:
    parameter = parameters(function).get(name)
    if parameter is None or parameter.annotation is parameter.empty:
        return None
    if not isinstance(parameter.annotation, str):
        return parameter.annotation
    try:
        return typing.get_type_hints(function.__init__ if inspect.isclass(function) else function).get(name)
    except Exception:  # the annotation names something that exists only for type checkers
        return None


def _alternatives(annotation: Any) -> list[Any]:
    if typing.get_origin(annotation) in (types.UnionType, typing.Union):
        return list(typing.get_args(annotation))
    return [annotation]


def _literals(annotation: Any) -> list[Any]:
    kinds = [kind for kind in _alternatives(annotation) if typing.get_origin(kind) is Literal]
    return [value for kind in kinds for value in typing.get_args(kind)]


def is_ignore_index(name: str, default: Any) -> bool:
    return name == IGNORE_INDEX or (type(default) is int and default == _USUAL_IGNORE_INDEX)


def other_values(name: str, default: Any, annotations: list[Any]) -> tuple[list[Any], Trust]:
    """A familiar name makes a value more likely to be valid, but no name keeps one from being tried.

    Integers are only `guessed`: a kernel may well need one to be a power of two, or to divide a size.
    """
    kinds = [kind for annotation in annotations for kind in _alternatives(annotation)]
    offered = [_literals(annotation) for annotation in annotations if _literals(annotation)]
    literals = [value for value in offered[0] if all(value in each for each in offered)] if offered else []
    trust: Trust = "likely"
    if offered:
        values = literals
    elif isinstance(default, enum.Enum):
        values = list(type(default))
    elif isinstance(default, bool) or (default is None and bool in kinds):
        values = [False, True]
    elif is_ignore_index(name, default):
        values = [_USUAL_IGNORE_INDEX, 1]
    elif isinstance(default, str):
        words = (word for each in _USUAL_WORDS.values() if default in each for word in each)
        values, trust = (_USUAL_WORDS[name], "likely") if name in _USUAL_WORDS else (list(words), "guessed")
    elif isinstance(default, float) or (type(default) is int and float in kinds):
        values = _other_floats(default)
    elif type(default) is int:
        values, trust = _other_integers(default), "likely" if name in _AXES else "guessed"
    elif default is None and int in kinds and float not in kinds:
        values, trust = [4], "guessed"
    elif default is None and (float in kinds or not any(kinds)):
        values, trust = [0.3, 2.0], "likely" if float in kinds or name in _NUMBERS_THOUGH_NONE else "guessed"
    else:
        values = []
    return [value for value in dict.fromkeys(values) if value != default], trust


def _other_floats(default: float) -> list[float]:
    if default == 0:
        return [0.1]
    if 0 < default <= _EPSILON:
        return [0.01]  # large enough to matter beside ordinary values
    if 0 < default < 1:
        return [round(default / 5, 6), round((1 + default) / 2, 6)]
    return [default / 2, default * 2]


def _other_integers(default: int) -> list[int]:
    is_block_size = default >= 8 and default.bit_count() == 1
    if is_block_size:
        return [default // 2, default * 2]
    return [default + 1, *[default - 1] * (default in (0, 1))]


def label(value: Any) -> Any:
    """A hashable JSON value that stands for this one in a case's name."""
    if isinstance(value, list | tuple):
        return tuple(map(label, value))
    if isinstance(value, enum.Enum):
        return value.name
    return value if value is None or isinstance(value, bool | int | float | str) else " ".join(str(value).split())[:60]

"""Which values to try for a keyword, from its default and its annotation."""

import enum
import inspect
import types
import typing
from collections.abc import Callable
from typing import Any, Literal

from .outline import Trust

IGNORE_INDEX = "ignore_index"
# Other values of these make a kernel random, let it overwrite, or say how to run and not what to compute.
_LEFT_ALONE = {"inplace", "in_place", "seed", "device", "dtype", "out", "verbose", "compiled", "debug"}
_USUAL_VALUES: dict[str, list[Any]] = {
    "reduction": ["mean", "sum", "none"],
    "approximate": ["none", "tanh"],
    "dim": [-1, 0],
    "axis": [-1, 0],
}
_NUMBERS_THOUGH_NONE = ("scale", "softcap", "sm_scale", "softmax_scale", "temperature")
_EPSILON = 1e-3
_KEYWORD_KINDS = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


def parameters(function: Callable[..., Any] | None) -> dict[str, inspect.Parameter]:
    """The named ones. Many functions written in C have no signature."""
    if function is None:
        return {}
    try:
        found = inspect.signature(function).parameters
    except (TypeError, ValueError):
        return {}
    return {name: each for name, each in found.items() if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)}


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


def other_values(name: str, default: Any, annotations: list[Any]) -> tuple[list[Any], Trust]:
    """Integers are only `guessed`: a kernel may well need one to be a power of two, or to divide a size."""
    if name in _LEFT_ALONE or "dropout" in name:
        return [], "guessed"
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
    elif name == IGNORE_INDEX:
        values = [-100, 1]
    elif name in _USUAL_VALUES and isinstance(default, str | int):
        values = _USUAL_VALUES[name]
    elif isinstance(default, float) or (type(default) is int and float in kinds):
        values = _other_floats(default)
    elif default is None and (float in kinds or name in _NUMBERS_THOUGH_NONE):
        values = [0.3, 2.0]
    elif type(default) is int:
        values, trust = _other_integers(default), "guessed"
    elif default is None and int in kinds:
        values, trust = [4], "guessed"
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
    return [default + 1] if default >= 0 else []


def label(value: Any) -> Any:
    """A hashable JSON value that stands for this one in a case's name."""
    if isinstance(value, list | tuple):
        return tuple(map(label, value))
    if isinstance(value, enum.Enum):
        return value.name
    return value if value is None or isinstance(value, bool | int | float | str) else " ".join(str(value).split())[:60]

"""Building blocks for a stage's `Params`: dataclasses that pydantic validates in the runner, and
that the stage's process rebuilds without it, since an upstream may install pydantic 1."""

import dataclasses
import os
import re
import types
import typing
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from ..base.errors import suggest
from ..base.quantities import seconds


class Settings:
    """Base of every built-in `Params` dataclass and of those nested in one."""

    __pydantic_config__: ClassVar[dict[str, Any]] = {"extra": "forbid", "allow_inf_nan": False}


@dataclasses.dataclass
class Mentions:
    """What a stage's parameters point at, gathered while they are validated."""

    folder: Path
    code: set[Path] = dataclasses.field(default_factory=set)
    files: set[Path] = dataclasses.field(default_factory=set)
    remote: set[str] = dataclasses.field(default_factory=set)
    #: Where the stage runs a command. Unlike `files` they are not inputs as a whole, since it may write there.
    working_folders: set[Path] = dataclasses.field(default_factory=set)


@dataclasses.dataclass(frozen=True)
class Before:
    """`Annotated` marker: rewrite a value before it is validated. `also` is a further form that it accepts."""

    rewrite: Callable[[Any, Mentions], Any]
    also: Literal["str", "list", "number"] = "str"

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        inner = handler(source)
        forms: dict[str, Any] = {
            "str": core_schema.str_schema(),
            "list": core_schema.list_schema(),
            "number": core_schema.float_schema(),
        }
        other = forms[self.also]
        return core_schema.with_info_before_validator_function(
            lambda value, info: self.rewrite(value, typing.cast(Mentions, info.context)),
            inner,
            json_schema_input_schema=core_schema.union_schema([inner, other]),
        )


def _anchored(path: str, typed: str) -> str:
    """A path from the command line starts at the current folder; the stage runs in the job's."""
    expanded = Path(path).expanduser() if path.startswith("~/") else Path(path)
    return os.path.normpath(expanded.absolute() if getattr(typed, "from_command_line", False) else expanded)


def mention(value: Any, mentions: Mentions, paths: set[Path]) -> Any:
    """Notes an address, or adds a path to `paths`."""
    if not isinstance(value, str):
        return value
    if re.match(r"[a-z][a-z+]+:", value):
        mentions.remote.add(str(value))
        return str(value)
    path = _anchored(value, value)
    paths.add(mentions.folder / path)
    return path


def _reference(value: Any, mentions: Mentions) -> Any:
    if not isinstance(value, str):
        return value
    where, _, name = value.rpartition(":")
    if not where or not all(part.isidentifier() for part in name.split(".")):
        raise ValueError(f"'{value}' should be file.py:name or module:name")
    if where.endswith(".py"):
        where = _anchored(where, value)
        if not (mentions.folder / where).is_file():
            raise ValueError(f"there is no file {mentions.folder / where}")
        mentions.code.add(mentions.folder / where)
    return f"{where}:{name}"


#: Marks a list that may be written as its only item.
ONE_OR_MORE = Before(lambda value, _: [value] if isinstance(value, str) else value)
#: A path, a glob, or anything with a scheme such as hf://.
Location = Annotated[str, Before(lambda value, mentions: mention(value, mentions, mentions.files))]
#: The path of a folder in which a command runs.
WorkingFolder = Annotated[str, Before(lambda value, mentions: mention(value, mentions, mentions.working_folders))]
#: A Python object, as file.py:name or module:name.
Ref = Annotated[str, Before(_reference)]
#: Seconds, or 90s, 15m, 1h30m.
Duration = Annotated[float, Before(lambda value, _: seconds(value))]
Texts = Annotated[list[str], ONE_OR_MORE]
Locations = Annotated[list[Location], ONE_OR_MORE]


def bare(hint: Any) -> Any:
    """A type hint without `Annotated` and `| None`."""
    if typing.get_origin(hint) is Annotated:
        return bare(typing.get_args(hint)[0])
    if typing.get_origin(hint) in (types.UnionType, typing.Union):
        rest = [option for option in typing.get_args(hint) if option is not type(None)]
        if len(rest) == 1:
            return bare(rest[0])
    return hint


def rebuild(hint: Any, value: Any, typed: Any, where: str = "with") -> Any:
    """Turn JSON back into `hint`. `typed` has the same shape, with each scalar as its author spelled it."""
    hint = bare(hint)
    origin, inner = typing.get_origin(hint), typing.get_args(hint)
    if value is None:
        return None
    if isinstance(hint, type) and dataclasses.is_dataclass(hint) and isinstance(value, dict):
        hints = typing.get_type_hints(hint)
        names = [field.name for field in dataclasses.fields(hint)]
        for key in value:
            if key not in names:
                raise TypeError(f"{where}: unknown key '{key}'; {suggest(key, names)}")
        return hint(**{key: rebuild(hints[key], value[key], typed[key], f"{where}.{key}") for key in value})
    if origin is list and isinstance(value, list):
        return [rebuild(inner[0], *pair, where) for pair in zip(value, typed, strict=True)]
    if origin is dict and isinstance(value, dict):
        return {key: rebuild(inner[1], value[key], typed[key], f"{where}.{key}") for key in value}
    if hint in (str, Path) and isinstance(typed, str):
        return hint(typed)
    if hint in (int, float) and type(value) in (int, float) and (hint is float or value % 1 == 0):
        return hint(value)
    expected = origin or hint
    if expected in (str, int, float, bool, list, dict) and type(value) is not expected:
        raise TypeError(f"{where}: {value!r} is not of type {expected.__name__}")
    return value

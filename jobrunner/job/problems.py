"""Collecting what is wrong with a job file, each problem with its place and in plain words."""

import dataclasses
import typing
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, ValidationError

from ..base.errors import UserError, suggest
from ..sdk.params import bare

Place = Sequence[str | int]
_SHOWN = 50
_EXPECTED = {
    "string_type": "text",
    "list_type": "a list",
    "tuple_type": "a list",
    **dict.fromkeys(("dict_type", "model_type", "dataclass_type"), "a mapping of key: value"),
    **dict.fromkeys(("int_parsing", "int_type"), "a whole number"),
    **dict.fromkeys(("float_parsing", "float_type"), "a number"),
    **dict.fromkeys(("bool_parsing", "bool_type"), "true or false"),
}


class Problems:
    def __init__(self, file: str, document: Any) -> None:
        self.file, self.document = file, document
        self.found: list[tuple[int | str, str]] = []

    def at(self, origin: int | str, message: str) -> None:
        """`origin` is a line of the file, or an option of the command line."""
        self.found.append((origin, message))

    def add(self, place: Place, message: str) -> None:
        node = self.document
        words: list[str] = []
        origin: int | str = 1
        for key in place:
            if isinstance(key, int) and not isinstance(node, list):
                continue  # a list that was written as its only item
            origin = getattr(node, "origins", {}).get(key, origin)
            try:
                node = node[key]
            except (LookupError, TypeError):
                node = None
            if words == ["stages"] and isinstance(node, dict) and isinstance(node.get("name"), str):
                words = [node["name"]]
            else:
                words.append(str(key))
        self.at(origin, f"{'.'.join(words)}: {message}" if words else message)

    def add_invalid(self, place: Place, model: Any, error: ValidationError) -> None:
        for detail in error.errors(include_url=False):
            inner = [key for key in detail["loc"] if key != "[key]"]
            kind, given = detail["type"], detail["input"]
            if kind in ("extra_forbidden", "unexpected_keyword_argument"):
                message = f"unknown key; {suggest(str(inner[-1]), _keys(model, inner[:-1]))}"
            elif kind == "missing":
                message = "this key is required"
            elif kind == "value_error":
                message = detail["msg"].removeprefix("Value error, ")
            else:
                expected = f"should be {_EXPECTED[kind]}" if kind in _EXPECTED else detail["msg"]
                message = f"{expected.removeprefix('Input ')}; found {_describe(given)}"
            self.add([*place, *inner], message)

    def raise_any(self) -> None:
        if not self.found:
            return
        ordered = sorted(dict.fromkeys(self.found), key=lambda found: found[0] if isinstance(found[0], int) else 0)
        lines = [
            f"{self.file}:{origin}: {message}" if isinstance(origin, int) else f"{origin}: {message}"
            for origin, message in ordered[:_SHOWN]
        ]
        if len(ordered) > _SHOWN:
            lines.append(f"and {len(ordered) - _SHOWN} more")
        raise UserError("\n".join(lines))


def _describe(value: Any) -> str:
    if isinstance(value, dict):
        return "a mapping"
    if isinstance(value, list):
        return f"a list of {len(value)}"
    return "nothing" if value is None else repr(str(value)[:80])


def _fields(hint: Any) -> dict[str, Any]:
    if isinstance(hint, type) and issubclass(hint, BaseModel):
        return {field.alias or name: field.annotation for name, field in hint.model_fields.items()}
    if dataclasses.is_dataclass(hint):
        hints = typing.get_type_hints(hint)
        return {field.name: hints[field.name] for field in dataclasses.fields(hint)}
    return {}


def _keys(hint: Any, place: Place) -> list[str]:
    """The keys that the model `hint` accepts at this place."""
    for key in place:
        if typing.get_origin(hint) in (list, dict):
            hint = bare(typing.get_args(hint)[-1])
        else:
            hint = bare(_fields(hint).get(str(key)))
    return list(_fields(hint))

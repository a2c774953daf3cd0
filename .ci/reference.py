"""Writes the manual's reference tables from the source. `make docs` runs it.

A page asks for one with `<!-- KIND NAME -->`, and all from there to `<!-- end -->` is replaced.
"""

import argparse
import dataclasses
import inspect
import json
import pkgutil
import re
import typing
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from jobrunner.cli.dispatch import TASKS, command_parser
from jobrunner.sdk.params import Duration, bare

DOCS = Path(__file__).parents[1] / "docs"
GENERATED = re.compile(r"(<!-- (?P<kind>\w+) (?P<name>\S+) -->\n).*?(<!-- end -->)", re.DOTALL)
REQUIRED = object()


class Key(typing.NamedTuple):
    name: str
    hint: Any
    default: Any
    description: str | None


def table(header: tuple[str, str], rows: Iterable[tuple[str, str]]) -> str:
    return "\n".join([f"| {' | '.join(header)} |", "|---|---|", *(f"| {left} | {right} |" for left, right in rows)])


def code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def keys_of(model: Any) -> Iterator[Key]:
    """A dataclass describes a field in the `#:` comment above it, and its bases have tables of their own."""
    if issubclass(model, BaseModel):
        for name, info in model.model_fields.items():
            default = REQUIRED if info.is_required() else info.default
            yield Key(info.alias or name, info.annotation, default, info.description)
        return
    commented = re.findall(r"((?:    #: .*\n)+)    (\w+):", inspect.getsource(model))
    descriptions = {name: " ".join(comment.replace("#:", "").split()) for comment, name in commented}
    hints = typing.get_type_hints(model, include_extras=True)
    for field in dataclasses.fields(model):
        if field.name in inspect.get_annotations(model):
            if field.default_factory is not dataclasses.MISSING:
                default = field.default_factory()
            else:
                default = REQUIRED if field.default is dataclasses.MISSING else field.default
            yield Key(field.name, hints[field.name], default, descriptions.get(field.name))


def key_row(key: Key) -> tuple[str, str]:
    if not key.description:
        raise ValueError(f"the key `{key.name}` has no description")
    meaning, hint = key.description, bare(key.hint)
    if typing.get_origin(hint) is typing.Literal:
        meaning = f"{meaning} One of {code(typing.get_args(hint))}."
    if key.default is REQUIRED:
        return f"`{key.name}`", f"Required. {meaning}"
    if isinstance(key.default, str | int | float | list) and key.default != []:
        default = json.dumps(key.default).strip('"').removesuffix(".0")
        unit = "s" if key.hint == Duration else ""
        return f"`{key.name}: {default}{unit}`", meaning
    return f"`{key.name}`", meaning


def keys(name: str) -> str:
    found = keys_of(pkgutil.resolve_name(f"jobrunner.{name}"))
    return table(("Key", "Meaning"), map(key_row, sorted(found, key=lambda key: key.default is not REQUIRED)))


def argument_rows(parser: argparse.ArgumentParser) -> Iterator[tuple[str, str]]:
    for action in parser._actions:
        if action.dest == "help":
            continue
        if not action.help:
            raise ValueError(f"`{action.dest}` of `{parser.prog}` has no help")
        value = "\\|".join(action.choices) if action.choices else action.metavar or action.dest.upper()
        spelled = ", ".join(action.option_strings) + (f" {value}" if action.nargs != 0 else "")
        meaning = re.sub(r"[*<]", r"\\\g<0>", action.help % {})
        yield f"`{spelled.strip()}`", meaning


def commands(_: str) -> str:
    """What a command shares with an earlier one is only named."""
    sections, earlier = [], set()
    for task in TASKS.values():
        for name, summary in task.items():
            rows = list(argument_rows(command_parser(name)))
            shared = [re.split("[ ,]", row[0].strip("`"))[0] for row in rows if row in earlier]
            own = [row for row in rows if row not in earlier]
            earlier.update(rows)
            also = f" As above, it takes {code(shared)}." if shared else ""
            sections += [f"### {name}", f"{summary[0].upper()}{summary[1:]}.{also}"]
            sections += [table(("Argument", "Meaning"), own)] if own else []
    return "\n\n".join(sections)


def relations(subject: str) -> str:
    """A relation's row is the first sentence of its module's docstring."""
    package = pkgutil.resolve_name(f"jobrunner.stages.checker.{subject}.relations")
    rows = []
    for _, module in inspect.getmembers(package, lambda member: hasattr(member, "RELATION")):
        relation = module.RELATION
        if subject == "kernels":
            names = [*relation.families, *(f"{check}/…" for check in relation.checks)]
        else:
            names = [relation.name]
        rows.append((code(names) or "Every case", re.split(r"(?<=\.)\s", module.__doc__)[0].replace("**", "^")))
    return table(("Name", "What must hold"), sorted(rows, key=lambda row: row[0] != "Every case"))


KINDS: dict[str, Callable[[str], str]] = {"keys": keys, "commands": commands, "relations": relations}


def refreshed(page: str) -> str:
    return GENERATED.sub(lambda found: f"{found[1]}{KINDS[found['kind']](found['name'])}\n{found[4]}", page)


if __name__ == "__main__":
    for path in sorted(DOCS.glob("*.md")):
        path.write_text(refreshed(path.read_text()))

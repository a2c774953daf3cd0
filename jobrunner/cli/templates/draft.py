"""A template, filled in."""

import re
from dataclasses import dataclass
from importlib.resources import files
from string import Template


@dataclass(frozen=True)
class Draft:
    job: str
    adapter: str | None = None
    #: What the user should know of the choices that were made.
    remarks: tuple[str, ...] = ()


def filled(template: str, **values: object) -> str:
    return Template(files(__package__).joinpath(f"{template}.txt").read_text()).substitute(values)


def letters(name: str) -> str:
    """For comparing names that are spelled in different styles."""
    return re.sub(r"[^a-z0-9]", "", name.lower())

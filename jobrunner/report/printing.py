"""A run on the terminal, at its end and for `show`."""

import shlex
from pathlib import Path

from ..records.results import Results
from . import terminal
from .documents import run, stage
from .documents.place import Place
from .render import text


def print_ending(results: Results, path: Path) -> None:
    place = Place(path, travels=False)
    terminal.write(text.short(run.document(results, place)))
    terminal.say(f"More:    jobrunner show {shlex.quote(place.argument)}\nResults: {path}")


def print_summary(results: Results, path: Path) -> None:
    place = Place(path, travels=False)
    terminal.write(text.summary(run.document(results, place)))
    terminal.say(f"More:    jobrunner show {shlex.quote(place.argument)} STAGE\nResults: {path}")


def print_stage(results: Results, name: str, path: Path) -> None:
    terminal.write(text.whole(stage.document(results, name, Place(path, travels=False)), terminal.screen()))

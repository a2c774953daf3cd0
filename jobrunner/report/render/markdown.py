"""A document as GitHub-flavoured Markdown that fits a comment on a pull request. Users' text stays text."""

import re
from collections.abc import Iterable, Iterator, Sequence

from ...base.text import inert, one_line
from ..blocks import Block, Card, Code, Document, Facts, Figure, Group, Level, Paragraph, Table, Text, plain, spans
from .shortening import Room, fitted

_COMMENT_CHARS = 65_000
_ROOMS = (
    Room(Level.SUMMARY, rows=60, lines=25),
    Room(Level.SUMMARY, cards=20, titles=60, rows=40, lines=25),
    Room(Level.CONTEXT, cards=5, titles=40, rows=20, lines=10),
)
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$#!]|(?<![^\W_])_|_(?![^\W_])|:(?=[\w+-]+:)")
# GitHub links these, and notifies their owners, even when they are escaped. It leaves code alone.
_LINKED = re.compile(r"([^\s|`\\]*(?:@\w|#\d|://|www\.)[^\s|`\\]*)")
# What would begin a list or a rule at the start of a line.
_LEADING = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+=]))(.)")


def render(document: Document) -> str:
    def fits(shorter: Document) -> bool:
        return sum(len(block) + 2 for block in _document(shorter)) <= _COMMENT_CHARS

    return joined(_document(fitted(document, _ROOMS, fits)))


def _document(document: Document) -> Iterator[str]:
    verdict = document.verdict
    yield f"## {escaped(document.heading)}: {verdict.word}, {escaped(verdict.text)}"
    yield _line(document.description)
    yield from _blocks(verdict.blocks, 4)
    yield from _blocks(document.blocks, 3)


def _blocks(blocks: Sequence[Block], depth: int) -> Iterator[str]:
    heading = "#" * min(depth, 6)
    for block in filter(None, blocks):
        match block:
            case Paragraph():
                yield _line(block.text)
            case Facts():
                yield bullets(block.rows)
            case Table():
                used = block.used_columns()
                yield table([block.columns[index] for index in used], ([row[at] for at in used] for row in block.rows))
            case Code():
                yield _folded(block.title or "Output", [fenced(block.text)])
            case Card():
                aside = f" ({block.aside})" if block.aside and not (block.is_open and block.blocks) else ""
                yield f"{heading} {escaped([block.prefix, block.label, ': ', block.title, aside])}"
                body = list(_blocks(block.blocks, depth + 1))
                yield from body if block.is_open or not body else [_folded("Details", body)]
            case Figure() if block.in_words:
                yield f"{heading} {escaped(block.title)} ({escaped(block.source)})"
                yield from _blocks([block.in_words], depth)
            case Group():
                if body := list(_blocks(block.blocks, depth + 1)):
                    yield from (f"{heading} {escaped(block.title)}", *body)


def escaped(text: Text) -> str:
    """For the inside of a line, never its start."""
    pieces = _LINKED.split(one_line(plain(text), 1000))
    return "".join(f"`{piece}`" if index % 2 else _MARKUP.sub(r"\\\g<0>", piece) for index, piece in enumerate(pieces))


def _line(text: Text) -> str:
    """A command is set as code, so that it can be copied."""
    parts = spans(text)
    if not any(span.style == "command" for span in parts):
        return _LEADING.sub(r"\1\\\2", escaped(text))
    return " ".join(_code(span.text) if span.style == "command" else _line(span) for span in parts if span.text)


def _code(text: str) -> str:
    ticks = _longer_than_any_in(text, 1)
    return f"{ticks} {inert(text).replace(chr(10), ' ')} {ticks}"


def _longer_than_any_in(text: str, least: int) -> str:
    return "`" * max(least, *(len(run) + 1 for run in re.findall("`*", inert(text))))


def fenced(text: str, language: str = "text") -> str:
    fence = _longer_than_any_in(text, 3)
    return f"{fence}{language}\n{inert(text).rstrip()}\n{fence}"


def _folded(title: str, blocks: Sequence[str]) -> str:
    """`title` is ours, not a user's."""
    return "\n\n".join([f"<details><summary>{title}</summary>", *blocks, "</details>"])


def bullets(rows: Iterable[tuple[Text, Text]]) -> str:
    return "\n".join(f"- {_line(label)}{': ' if plain(label) else ''}{_line(value)}" for label, value in rows)


def table(columns: Sequence[str], rows: Iterable[Sequence[Text]]) -> str:
    header, *body = ([escaped(cell) for cell in row] for row in (columns, *rows))
    return "\n".join(f"| {' | '.join(line)} |" for line in (header, ["---"] * len(header), *body))


def joined(blocks: Iterable[str], rest: str = "`--format html` has the rest") -> str:
    """Cut to fit a comment or an issue: between blocks, or between the rows of a table."""
    text = ""
    for block in filter(None, blocks):
        room = max(0, _COMMENT_CHARS - len(text))
        if len(block) > room:
            rows = block[:room].rpartition("\n")[0] if block.startswith(("|", "- ")) else ""
            return f"{text}{rows}\n\nCut short to fit a comment; {rest}.\n"
        text += f"{block}\n\n"
    return text.removesuffix("\n")

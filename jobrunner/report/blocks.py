"""The pieces of GitHub-flavoured Markdown, in which users' text stays text."""

import re
from collections.abc import Iterable, Mapping, Sequence

from ..base.text import inert, one_line

_COMMENT_CHARS = 65_000
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$#!]|(?<![^\W_])_|_(?![^\W_])|:(?=[\w+-]+:)")
# GitHub links these, and notifies their owners, even when they are escaped. It leaves code alone.
_LINKED = re.compile(r"([^\s|`\\]*(?:@\w|#\d|://|www\.)[^\s|`\\]*)")


def escaped(text: str) -> str:
    """For the inside of a line, never its start."""
    pieces = _LINKED.split(one_line(text, 600))
    return "".join(f"`{piece}`" if index % 2 else _MARKUP.sub(r"\\\g<0>", piece) for index, piece in enumerate(pieces))


def fenced(text: str, language: str = "text") -> str:
    text = inert(text).rstrip()
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
    return f"{fence}{language}\n{text}\n{fence}"


def last_lines(text: str, most: int) -> str:
    lines = text.strip().splitlines()
    earlier = [f"… {len(lines) - most:,} earlier lines"] if len(lines) > most else []
    return "\n".join([*earlier, *(line[:300] for line in lines[-most:])])


def folded(title: str, block: str) -> str:
    """`title` is ours, not a user's."""
    return f"<details><summary>{title}</summary>\n\n{block}\n\n</details>"


def bullets(values: Mapping[str, str]) -> str:
    return "\n".join(f"- {heading}: {escaped(text)}" for heading, text in values.items())


def table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    header, *body = ([escaped(cell) for cell in row] for row in (columns, *rows))
    return "\n".join(f"| {' | '.join(line)} |" for line in (header, ["---"] * len(header), *body))


def document(blocks: Iterable[str], rest: str = "`--format html` has the rest") -> str:
    """Cut to fit a comment or an issue: between blocks, or between the rows of a table."""
    text = ""
    for block in filter(None, blocks):
        room = max(0, _COMMENT_CHARS - len(text))
        if len(block) > room:
            rows = block[:room].rpartition("\n")[0] if block.startswith("|") else ""
            return f"{text}{rows}\n\nCut short to fit a comment; {rest}.\n"
        text += f"{block}\n\n"
    return text.removesuffix("\n")

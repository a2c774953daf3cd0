"""A document as a self-contained page: no script, and nothing to fetch."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

from ... import __version__
from ...base.markup import Node, tag
from ...base.text import count
from ..blocks import (
    Block,
    Card,
    Code,
    Document,
    Facts,
    Figure,
    Fold,
    Index,
    Meter,
    Paragraph,
    Section,
    Span,
    Table,
    Text,
    plain,
)
from . import figures

_LONG_VALUE = 44
_OUTPUT_LINES = 14


def render(document: Document) -> str:
    verdict = document.verdict
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content="default-src 'none'; style-src 'unsafe-inline'"),
        tag("title", f"{document.heading}: {verdict.word}"),
        tag("style", Path(__file__).with_name("page.css").read_text(encoding="utf-8")),
    )
    headline = tag("p.decided", tag("strong", verdict.word), " ", _text(verdict.text))
    main = tag(
        "main",
        tag(
            "header",
            tag("p.kicker", document.kind),
            tag("h1", document.title, tag("small", f" on {document.subject}") if document.subject else None),
            tag("p.muted", document.description) if document.description else None,
            tag(f"div.verdict.{verdict.tone}", headline, _blocks(verdict.blocks, 4)),
        ),
        _blocks(document.blocks, 2),
        tag("footer", f"Drawn by jobrunner {__version__}."),
    )
    root = tag("html", head, tag("body", main), lang="en")
    return f"<!doctype html>\n{tostring(root, encoding='unicode', method='html')}\n"


def _text(text: Text) -> Node:
    match text:
        case str():
            return text
        case Meter():
            place = f"left:min({text.start:.2%},100% - 3px);width:{text.length:.2%}"
            return tag("span.track", tag(f"i.{text.tone}", style=place))
        case Span():
            kinds = {"status": f"span.badge.{text.tone}", "command": "code.command", "": f"span.toned.{text.tone}"}
            is_bare = not text.style and text.tone == "plain"
            node = text.text if is_bare else tag(kinds.get(text.style, f"span.{text.style}"), text.text)
            return tag("a", node, href=text.link) if text.link else node
    return list(map(_text, text))


def _blocks(blocks: Sequence[Block], depth: int) -> Iterator[Node]:
    """`depth` is the level of their headings. Figures that follow each other stand side by side."""
    for are_figures, run in groupby(filter(None, blocks), lambda block: isinstance(block, Figure)):
        nodes = [_block(block, depth) for block in run]
        yield tag("div.figure-grid", nodes) if are_figures else nodes


def _block(block: Block, depth: int) -> Node:
    match block:
        case Paragraph():
            return tag("p", _text(block.text))
        case Facts():
            return _facts(block)
        case Table():
            return _table(block)
        case Code():
            return _code(block)
        case Index():
            return tag("ul.index", (tag("li", _text(entry)) for entry in block.entries))
        case Figure():
            caption = tag("figcaption", tag("b", block.title), tag("span.muted", block.source))
            notes = tag("div.notes", _blocks(block.notes, depth))
            return figures.draw(block, caption, _text, notes)
        case Card():
            return _card(block)
        case Fold():
            return _fold(_text(block.title), _blocks(block.blocks, 4), is_open=block.is_open, anchor=block.anchor)
        case Section():
            heading = tag(f"h{min(depth, 4)}", _text(block.title))
            return tag("section", heading, _blocks(block.blocks, depth + 1), id=block.anchor or None)


def _card(card: Card) -> Element:
    title = [card.prefix, _text(card.title)]
    body = _blocks(card.blocks, 4)
    if card.is_open:
        return tag(f"article.card.{card.label.tone}", _text(card.label), tag("h3", title), body, id=card.anchor)
    return _fold([_text(card.label), " ", title, " ", tag("span.muted", card.aside)], body, anchor=card.anchor)


def _fold(title: Node, body: Node, *, is_open: bool = False, anchor: str = "") -> Element:
    return tag(
        "details", tag("summary", title), tag("div.folded", body), open="" if is_open else None, id=anchor or None
    )


def _facts(facts: Facts) -> Element:
    items = [
        tag("div.long" if len(plain(value)) > _LONG_VALUE else "div", tag("dt", _text(label)), tag("dd", _text(value)))
        for label, value in facts.rows
    ]
    return tag(f"dl.{facts.kind}", items)


def _table(table: Table) -> Element:
    """Each cell carries its column's name, which a narrow screen shows in place of the header."""
    used = [index for index in range(len(table.columns)) if any(row[index] for row in table.rows)]
    header = tag("tr", (tag("th", table.columns[index], data_column=table.columns[index]) for index in used))
    rows = [
        tag("tr", (tag("td", _text(row[index]), data_column=table.columns[index]) for index in used))
        for row in table.rows
    ]
    kind = ".".join(filter(None, ("table", table.kind, "labelled" * table.needs_labels)))
    return tag(kind, tag("thead", header), tag("tbody", rows))


def _code(code: Code) -> Element:
    """Of output, which has a title, all but the end is folded."""
    lines, earlier = code.text.rstrip().split("\n"), None
    if code.title and len(lines) > 2 * _OUTPUT_LINES:
        first, lines = lines[:-_OUTPUT_LINES], lines[-_OUTPUT_LINES:]
        earlier = _fold(count(len(first), "earlier line"), tag("pre", "\n".join(first)))
    return tag("div.output", tag("h4", code.title) if code.title else None, earlier, tag("pre", "\n".join(lines)))

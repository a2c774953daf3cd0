"""What the pages share."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

from ...base.markup import Node, tag
from ...base.text import count

_TONES = {
    **dict.fromkeys(("ok", "holds", "fixed", "better", "reproduced", "passed"), "good"),
    **dict.fromkeys(("failed", "crashed", "timeout", "fails", "regression", "not reproduced", "error"), "bad"),
    **dict.fromkeys(("incomplete", "interrupted", "blocked", "known", "running", "stale", "flaky", "changed"), "warn"),
}
# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#333333")
_LONG_VALUE = 44
_OUTPUT_LINES = 14


def tone(word: str) -> str:
    return _TONES.get(word, "plain")


def badge(word: str, text: str | None = None) -> Element:
    return tag(f"span.badge.{tone(word)}", text or word)


def banner(word: str, *text: Node, is_qualified: bool = False) -> Element:
    """A good verdict that `is_qualified` leaves something out, and is not green."""
    colour = "warn" if tone(word) == "good" and is_qualified else tone(word)
    return tag(f"div.verdict.{colour}", tag("strong", word), tag("div", text))


def link(target: str, *text: Node) -> Element:
    """To a place on the same page."""
    return tag("a", text, href=f"#{target}")


def section(title: str, children: Sequence[Node], anchor: str | None = None) -> Element | None:
    if all(child is None for child in children):
        return None
    return tag("section", tag("h2", title), children, id=anchor)


def fold(title: Node, *children: Node, is_open: bool = False, anchor: str | None = None) -> Element:
    opened = "" if is_open else None
    return tag("details", tag("summary", title), tag("div.folded", children), open=opened, id=anchor)


def output(text: str) -> Element:
    """Its end, where the cause is, with the rest folded above it."""
    lines = text.rstrip().split("\n")
    if len(lines) <= 2 * _OUTPUT_LINES:
        return tag("div.output", tag("pre", "\n".join(lines)))
    earlier, last = lines[:-_OUTPUT_LINES], lines[-_OUTPUT_LINES:]
    folded = fold(count(len(earlier), "earlier line"), tag("pre", "\n".join(earlier)))
    return tag("div.output", folded, tag("pre", "\n".join(last)))


def table(kind: str, columns: Sequence[str], rows: Iterable[Sequence[Node]]) -> Element:
    """Each cell carries its column's name, which a narrow screen shows in place of the header."""
    body = [
        tag("tr", (tag("td", cell, data_column=column) for column, cell in zip(columns, row, strict=True)))
        for row in rows
    ]
    return tag(f"table.{kind}", tag("thead", tag("tr", (tag("th", column) for column in columns))), tag("tbody", body))


def pairs(values: Mapping[str, str], kind: str = "pairs") -> Element:
    items = [
        tag("div.long" if len(value) > _LONG_VALUE else "div", tag("dt", name), tag("dd", value))
        for name, value in values.items()
    ]
    return tag(f"dl.{kind}", items)


def page(title: str, *children: Node) -> str:
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content="default-src 'none'; style-src 'unsafe-inline'"),
        tag("title", title),
        tag("style", Path(__file__).with_name("page.css").read_text(encoding="utf-8")),
    )
    root = tag("html", head, tag("body", tag("main", children)), lang="en")
    return f"<!doctype html>\n{tostring(root, encoding='unicode', method='html')}\n"

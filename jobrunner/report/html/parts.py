"""What the pages share."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

from ...base.markup import Node, tag

_TONES = {
    **dict.fromkeys(("ok", "holds", "fixed", "better", "passed", "no regression"), "good"),
    **dict.fromkeys(("failed", "crashed", "timeout", "fails", "regression", "error"), "bad"),
    **dict.fromkeys(("interrupted", "blocked", "known", "running", "stale", "flaky"), "warn"),
}
# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#333333")


def tone(word: str) -> str:
    return _TONES.get(word, "plain")


def badge(word: str, text: str | None = None) -> Element:
    return tag(f"span.badge.{tone(word)}", text or word)


def banner(word: str, *text: Node, is_qualified: bool = False) -> Element:
    return tag(
        f"div.verdict.{'warn' if word == 'ok' and is_qualified else tone(word)}", tag("strong", word), tag("span", text)
    )


def section(title: str, children: Sequence[Node]) -> Element | None:
    return tag("section", tag("h2", title), children) if any(child is not None for child in children) else None


def fold(title: Node, *children: Node, is_open: bool = False) -> Element:
    return tag("details", tag("summary", title), tag("div.folded", children), open="" if is_open else None)


def table(kind: str, columns: Sequence[str], rows: Iterable[Sequence[Node]]) -> Element:
    """Each cell carries its column's name, which a narrow screen shows in place of the header."""
    body = [
        tag("tr", (tag("td", cell, data_column=column) for column, cell in zip(columns, row, strict=True)))
        for row in rows
    ]
    return tag(f"table.{kind}", tag("thead", tag("tr", (tag("th", column) for column in columns))), tag("tbody", body))


def pairs(values: Mapping[str, str], kind: str = "pairs") -> Element:
    return tag(
        f"dl.{kind}",
        (tag("div.long" if len(v) > 44 else "div", tag("dt", name), tag("dd", v)) for name, v in values.items()),
    )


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

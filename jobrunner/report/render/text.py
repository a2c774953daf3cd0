"""A document for a terminal. Lines are wrapped only on a screen, so that `grep` finds a sentence in a log."""

import math
from collections.abc import Iterable, Iterator, Sequence

from ...base.text import inert
from .. import terminal
from ..blocks import Block, Card, Code, Document, Facts, Figure, Group, Level, Paragraph, Span, Table, Text, plain
from .shortening import Room, fitted, shortened

SCREEN_COLUMNS = 100
#: With the few lines that follow the verdict, this makes 50.
_SHORT_LINES = 46
_SUMMARY = Room(Level.SUMMARY, rows=40, lines=6, chars=600)
_SHORT = (
    Room(Level.CONTEXT, rows=12, lines=6, chars=400),
    Room(Level.CONTEXT, cards=3, titles=12, rows=6, lines=6, chars=240),
    *(Room(Level.ESSENTIAL, cards=cards, titles=12, rows=8, lines=6, chars=240) for cards in (3, 2, 1)),
    Room(Level.ESSENTIAL, cards=1, titles=8, rows=8, lines=3, chars=200),
    *(Room(Level.ESSENTIAL, cards=0, titles=titles, rows=8, chars=200) for titles in (12, 10, 8, 6, 5, 4, 3)),
)
_WIDEST_ALIGNED = 48


def short(document: Document) -> str:
    """What a run ends with: as much as fits on a screen or two, and last the verdict."""

    def fits(shorter: Document) -> bool:
        lines = _closing(shorter, terminal.Screen(SCREEN_COLUMNS)).splitlines()
        return sum(math.ceil(len(line) / SCREEN_COLUMNS) or 1 for line in lines) <= _SHORT_LINES

    return _closing(fitted(document, _SHORT, fits), terminal.screen())


def summary(document: Document) -> str:
    """All but the evidence, and last the verdict."""
    return _closing(shortened(document, _SUMMARY), terminal.screen())


def whole(document: Document, screen: terminal.Screen) -> str:
    """The verdict, and then everything."""
    return verdict(document, screen) + _joined(_Writer(screen).top(document.blocks))


def opening(document: Document, screen: terminal.Screen) -> str:
    """The verdict, and then all but the evidence."""
    return whole(shortened(document, Room(Level.SUMMARY)), screen)


def verdict(document: Document, screen: terminal.Screen) -> str:
    found, writer = document.verdict, _Writer(screen)
    headline: Text = [Span(found.word, "status", found.tone), ": ", found.text]
    return _joined([*screen.table([[headline]], ""), *writer.blocks(found.blocks, "  ")])


def _closing(document: Document, screen: terminal.Screen) -> str:
    heading = [[text] for text in (document.heading, document.description) if text]
    lines = [*screen.table(heading, ""), *_Writer(screen).top(document.blocks), ""]
    return _joined(lines) + verdict(document, screen)


def _joined(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


class _Writer:
    def __init__(self, screen: terminal.Screen) -> None:
        self.table = screen.table

    def top(self, blocks: Sequence[Block]) -> Iterator[str]:
        for block in blocks:
            if lines := list(self.blocks([block], "")):
                yield from ("", *lines)

    def blocks(self, blocks: Sequence[Block], indent: str) -> Iterator[str]:
        for block in filter(None, blocks):
            yield from self._block(block, indent)

    def _block(self, block: Block, indent: str) -> Iterator[str]:
        match block:
            case Paragraph():
                yield from self.table([[block.text]], indent)
            case Facts():
                yield from self.table(block.rows, indent)
            case Table():
                yield from self.table(_aligned(block), indent)
            case Code():
                yield from self.table([[block.title]], indent) if block.title else ()
                yield from (f"{indent}| {line}" for line in inert(block.text).rstrip().splitlines())
            case Card():
                aside = f" ({block.aside})" if block.aside and not block.blocks else ""
                yield from self.table([[[block.prefix, block.label, ": ", block.title, aside]]], indent, hanging=4)
                yield from self.blocks(block.blocks, f"{indent}    ")
            case Figure() if block.in_words:
                yield from self.table([[f"{block.title} ({block.source})"]], indent)
                yield from self.blocks([block.in_words], f"{indent}  ")
            case Group():
                if lines := list(self.blocks(block.blocks, f"{indent}  ")):
                    yield from (*self.table([[block.title]], indent), *lines)


def _aligned(table: Table) -> list[list[Text]]:
    """Only the last column can wrap, so it also takes all from the first wide one on."""
    used = table.used_columns()
    is_wide = [any(len(plain(row[index])) > _WIDEST_ALIGNED for row in table.rows) for index in used]
    first_wide = [*is_wide[:-1], True].index(True)
    aligned, merged = used[:first_wide], used[first_wide:]
    rows: list[list[Text]] = []
    if table.needs_labels and aligned:
        rows.append([table.columns[index] for index in used[: first_wide + 1]])
    for row in table.rows:
        last: list[Text] = []
        for index in (index for index in merged if plain(row[index])):
            if table.needs_labels and index != merged[0]:
                last.append(f"{'; ' if last else ''}{table.columns[index].lower()} ")
            elif last:
                last.append(": ")
            last.append(row[index])
        rows.append([*(row[index] for index in aligned), last])
    return rows

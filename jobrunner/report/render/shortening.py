"""Leaving things out of a document until it fits a screen or a comment. What is left out of a list is counted."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from ...base.text import count, one_line, ranges
from ..blocks import Block, Card, Code, Document, Facts, Group, Level, Paragraph, Span, Table, Text, spans

_ALL = 10**9


@dataclass(frozen=True)
class Room:
    """How much is kept of each list: `cards` in full and further `titles`, `rows`, `lines` of output, and `chars`."""

    level: Level
    cards: int = _ALL
    titles: int = _ALL
    rows: int = _ALL
    lines: int = _ALL
    chars: int = _ALL


def fitted(document: Document, rooms: Sequence[Room], fits: Callable[[Document], bool]) -> Document:
    """In the first of the rooms in which it fits, or else in the last."""
    for room in rooms:
        if fits(shorter := shortened(document, room)):
            break
    return shorter


def shortened(document: Document, room: Room) -> Document:
    return replace(document, blocks=list(filter(None, _blocks(document.blocks, room))))


def _blocks(blocks: Sequence[Block], room: Room) -> Iterator[Block]:
    cards = [block for block in blocks if isinstance(block, Card)]
    position = 0
    for block in blocks:
        if not isinstance(block, Card):
            yield from _block(block, room)
            continue
        if position < room.cards + room.titles:
            is_whole = position < room.cards and (block.is_open or room.level >= Level.SUMMARY)
            contents = _blocks(block.blocks, room) if is_whole else ()
            yield replace(block, title=_cut(block.title, room), contents=contents)
        elif position == room.cards + room.titles:
            numbers = sorted(number for card in cards[position:] for number in card.numbers)
            rest = f"{len(numbers):,} more: {ranges(numbers)}" if numbers else f"{len(cards) - position:,} more"
            yield Paragraph(Span(f"… and {rest}", "muted"))
        position += 1


def _block(block: Block, room: Room) -> Iterator[Block]:
    if isinstance(block, Group):
        if block.level <= room.level:
            yield replace(block, contents=_blocks(block.blocks, room))
    elif isinstance(block, Table):
        kept = block.rows if len(block.rows) <= room.rows + 1 else block.rows[: room.rows]
        yield replace(block, rows=[[_cut(cell, room) for cell in row] for row in kept])
        if rest := len(block.rows) - len(kept):
            yield Paragraph(Span(f"… and {count(rest, 'more row')}", "muted"))
    elif isinstance(block, Facts):
        yield replace(block, rows=[(label, _cut(value, room)) for label, value in block.rows])
    elif isinstance(block, Code):
        yield replace(block, text=last_lines(block.text, room.lines) if room.lines else "")
    else:
        yield block


def _cut(text: Text, room: Room) -> Text:
    return [
        replace(span, text=one_line(span.text, room.chars))
        if len(span.text) > room.chars and span.style != "command"
        else span
        for span in spans(text)
    ]


def last_lines(text: str, most: int) -> str:
    lines = text.strip("\n").rstrip().splitlines()
    earlier = [f"… {count(len(lines) - most, 'earlier line')}"] if len(lines) > most else []
    return "\n".join([*earlier, *(line[:300] for line in lines[-most:])])

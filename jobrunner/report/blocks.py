"""The pieces of a document. A string in one is always text, never markup. An empty block is left out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import TYPE_CHECKING, Literal

from ..base.text import ranges

if TYPE_CHECKING:  # `--help` writes to the terminal too, and need not wait for pydantic
    from ..records.metrics import Chart

Tone = Literal["good", "bad", "warn", "plain"]
_WORDS_BY_TONE: dict[Tone, tuple[str, ...]] = {
    "good": ("ok", "holds", "fixed", "better", "reproduced", "passed"),
    "bad": ("failed", "crashed", "timeout", "fails", "regression", "not reproduced", "error"),
    "warn": ("incomplete", "interrupted", "blocked", "known", "running", "stale", "flaky", "changed", "untested"),
}


def tone(word: str) -> Tone:
    return next((each for each, words in _WORDS_BY_TONE.items() if word in words), "plain")


class Level(IntEnum):
    """How much a reader wants. A shortened document loses the higher levels first."""

    ESSENTIAL = 0
    CONTEXT = 1
    SUMMARY = 2
    EVIDENCE = 3


@dataclass(frozen=True)
class Span:
    """A `command` is never cut or wrapped. Only a page follows a `link`, which is `#anchor` or a relative address."""

    text: str
    style: Literal["", "name", "muted", "command", "status"] = ""
    tone: Tone = "plain"
    link: str = ""


@dataclass(frozen=True)
class Meter:
    """A bar on a track of length 1. It repeats a figure that stands beside it, so only a page draws it."""

    start: float
    length: float
    tone: Tone


Text = str | Span | Meter | Sequence["Text"]


def status(word: str, text: str = "") -> Span:
    """`text`, or else the word, in the word's colour."""
    return Span(text or word, "status", tone(word))


def spans(text: Text) -> list[Span]:
    if isinstance(text, str | Span):
        return [Span(text) if isinstance(text, str) else text]
    return [] if isinstance(text, Meter) else [span for part in text for span in spans(part)]


def plain(text: Text) -> str:
    return "".join(span.text for span in spans(text))


@dataclass
class Paragraph:
    text: Text

    def __bool__(self) -> bool:
        return bool(plain(self.text))


@dataclass
class Facts:
    """Labelled values. `kind`, here and in a table, is a class in page.css."""

    rows: Sequence[tuple[Text, Text]]
    kind: str = "particulars"

    def __post_init__(self) -> None:
        self.rows = [(label, value) for label, value in self.rows if plain(value)]

    def __bool__(self) -> bool:
        return bool(self.rows)


@dataclass
class Table:
    """The cells of one that `needs_labels` mean little without their columns' names."""

    columns: Sequence[str]
    rows: Sequence[Sequence[Text]]
    kind: str = ""
    needs_labels: bool = False

    def __bool__(self) -> bool:
        return bool(self.rows)

    def used_columns(self) -> list[int]:
        """The positions of those that hold any text."""
        return [index for index in range(len(self.columns)) if any(plain(row[index]) for row in self.rows)]


@dataclass
class Code:
    """Lines that keep their form. Of a program's output, the end matters most."""

    title: str
    text: str

    def __bool__(self) -> bool:
        return bool(self.text.strip())


@dataclass
class Index:
    """Links into a page. The other formats are read from top to bottom, and leave it out."""

    entries: Sequence[Text]

    def __bool__(self) -> bool:
        return bool(self.entries)


@dataclass(frozen=True)
class Lines:
    """`limits` names those of the chart's lines that are no measurements. `ticks` name x = 0, 1, …"""

    chart: "Chart"
    limits: Sequence[str] = ()
    ticks: Sequence[str] = ()
    y_range: tuple[float, float] | None = None


@dataclass(frozen=True)
class Bars:
    """Each row has a name, its figures in words, and an amount in `unit` for each of the `parts`."""

    parts: Sequence[str]
    rows: Sequence[tuple[str, Text, Sequence[float]]]
    unit: str


@dataclass(frozen=True)
class Strip:
    """Many errors side by side. Each column has a description, an error, its limit and a tone."""

    columns: Sequence[tuple[str, float, float, Tone]]


@dataclass
class Figure:
    """`in_words` stands for the drawing where nothing can be drawn. The `notes` explain the drawing."""

    title: str
    source: str
    drawing: Lines | Bars | Strip
    in_words: Facts
    notes: Sequence[Paragraph | Facts] = ()


@dataclass
class Group:
    """A title over other blocks."""

    title: Text
    contents: Iterable["Block | None"]
    anchor: str = ""
    level: Level = Level.ESSENTIAL
    blocks: list["Block"] = field(init=False)

    def __post_init__(self) -> None:
        self.contents = self.blocks = [block for block in self.contents if block]

    def __bool__(self) -> bool:
        return bool(self.blocks)


class Section(Group):
    """Under a heading."""


@dataclass
class Fold(Group):
    """A page shows it on a click, unless it `is_open`."""

    is_open: bool = False


@dataclass
class Card(Group):
    """One thing that went wrong. Where its blocks are out of sight, the title and the `aside` stand for it."""

    label: Span = Span("")
    numbers: Sequence[int] = ()
    aside: str = ""
    is_open: bool = True

    def __bool__(self) -> bool:
        return True

    @property
    def prefix(self) -> str:
        return f"{ranges(self.numbers)}. " if self.numbers else ""


Block = Paragraph | Facts | Table | Code | Index | Figure | Section | Fold | Card


@dataclass
class Verdict:
    """A good word that `is_qualified` leaves something out, and is not green. It is never shortened."""

    word: str
    text: Text
    blocks: Sequence[Block] = ()
    is_qualified: bool = False

    @property
    def tone(self) -> Tone:
        return "warn" if self.is_qualified and tone(self.word) == "good" else tone(self.word)


@dataclass
class Document:
    """`kind` says what it is, such as "Audit". `subject` is what the job was run on."""

    kind: str
    title: str
    subject: str
    verdict: Verdict
    blocks: Sequence[Block]
    description: str = ""

    @property
    def heading(self) -> str:
        return f"{self.title} on {self.subject}" if self.subject else self.title

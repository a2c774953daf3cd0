"""The page of a comparison of two or more runs."""

from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from ... import __version__
from ...base.markup import Node, tag
from ...base.text import count
from ...compare import Comparison, Run, Series
from ...records import grouping
from ...records.results import Record
from .. import changes, verdicts
from . import trends
from .parts import badge, banner, fold, link, page, section, table

_UNFOLDED_ROWS = 6


def render(series: Series) -> str:
    runs = series.runs
    job, is_pair = runs[-1].results.job, len(runs) == 2
    is_comparable, sentence = verdicts.comparability(series.comparisons)
    return page(
        f"{job}: {runs[0].label} → {runs[-1].label}",
        tag(
            "header",
            tag("p.kicker", f"Comparison of {len(runs)} runs"),
            tag("h1", job),
            _banner(series, is_comparable),
            tag(f"p.comparable.{'good' if is_comparable else 'warn'}", sentence),
            runs_table(runs),
        ),
        _changes(series.neighbours[0], "h2") if is_pair else None,
        section("Stages", [statuses(runs)]),
        None if is_pair else section("Each run against the one before", _folds(series.neighbours, "step")),
        section("What moved", trends.draw(series)),
        section(f"Later runs against {runs[0].label}", _folds(series.against_base[1:], "base")),
        tag("footer", f"Drawn from results files by jobrunner {__version__}."),
    )


def _banner(series: Series, is_comparable: bool) -> Element:
    is_qualified = not is_comparable or series.runs[-1].results.status != "ok"
    is_qualified |= any(run.results.narrowing for run in series.runs)
    if len(series.runs) == 2:
        (only,) = series.comparisons
        text = tag("p", tag("b", verdicts.pair(only)), f": {verdicts.verdict(only)}")
        return banner(verdicts.word(only), text, is_qualified=is_qualified)

    listed = [(f"step-{index}", each) for index, each in enumerate(series.neighbours)]
    # Small moves that each pass may add up to a regression.
    if all(each.passes for each in series.neighbours):
        later = enumerate(series.against_base[1:])
        listed += [(f"base-{index}", each) for index, each in later if verdicts.word(each) != "ok"]
    items = [
        tag("li", badge(verdicts.word(each)), " ", link(anchor, verdicts.pair(each)), f": {verdicts.verdict(each)}")
        for anchor, each in listed
    ]
    return banner(verdicts.worst_word(series.comparisons), tag("ul", items), is_qualified=is_qualified)


def runs_table(runs: Sequence[Run]) -> Element:
    rows: list[list[Node]] = []
    for run in runs:
        label, status, *rest = verdicts.run_row(run)
        rows.append([tag("span.name", label), _badge(run.results.status, status), *rest])
    return table("runs.labelled", verdicts.RUN_COLUMNS, rows)


def _folds(comparisons: Sequence[Comparison], anchor: str) -> list[Element]:
    return [
        fold(
            [
                tag("span.name", verdicts.pair(each)),
                badge(verdicts.word(each)),
                tag("span.muted", verdicts.verdict(each)),
            ],
            _changes(each, "h4"),
            is_open=anchor == "step" and not each.passes,
            anchor=f"{anchor}-{index}",
        )
        for index, each in enumerate(comparisons)
    ]


def _changes(comparison: Comparison, heading: str) -> Iterator[Node]:
    for effect, title, columns, rows, is_minor in changes.sections(comparison, most=200, alike=8):
        if not any(row[-1] for row in rows):
            columns, rows = columns[:-1], [row[:-1] for row in rows]
        colour = "warn" if title == changes.CHANGED_NUMBERS else f"effect-{effect.replace(' ', '-')}"
        listed = table(f"changes.{colour}", columns, rows)
        yield tag(heading, title)
        if is_minor and len(rows) > _UNFOLDED_ROWS:
            yield fold(f"Show {count(len(rows), 'row')}", listed)
        else:
            yield listed
    yield tag("p.muted", changes.unchanged(comparison))


def statuses(runs: Sequence[Run]) -> Element:
    """Cells that wrap, not a table that scrolls: on a narrow screen a failed stage must not be out of sight."""
    names = dict.fromkeys(name for run in runs for name in run.results.stages)
    rows = []
    for run in runs:
        cells = [tag("li", tag("span.muted", name), _status(run.results.stages.get(name))) for name in names]
        rows.append(tag("div", tag("span.name", run.label), tag("ul", cells)))
    return tag("div.matrix", rows)


def _status(record: Record | None) -> Element:
    if record is None:
        return badge("absent")
    words: list[str] = [record.status]
    if new_faults := sum(not fault.known for fault in grouping.faults(record)):
        words.append(count(new_faults, "fault"))
    if record.stale:
        words.append("stale")
    if record.narrowing:
        words.append("narrowed")
    return _badge(record.status, ", ".join(words))


def _badge(status: str, text: str) -> Element:
    """An `ok` with more to say is not green."""
    return badge("incomplete" if status == "ok" and text != status else status, text)

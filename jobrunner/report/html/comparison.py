"""The page of a comparison, with trends when there are many runs."""

from collections.abc import Iterator, Sequence
from itertools import islice
from xml.etree.ElementTree import Element

from ... import __version__
from ...base.markup import Node, tag
from ...compare import Comparison, Run
from ...compare.metrics import is_timing
from ...records.results import Chart, Record
from .. import changes
from . import figures
from .parts import badge, banner, fold, page, section, table

_UNFOLDED = 10
_MOST_FIGURES = 12


def render(comparisons: Sequence[Comparison]) -> str:
    runs = [comparisons[0].base, *(comparison.new for comparison in comparisons)]
    many, job = len(comparisons) > 1, runs[-1].results.job
    title = f"{runs[0].label} → {runs[-1].label}"
    drawn = list(islice(_trends(runs, comparisons) if many else _side_by_side(*runs), _MOST_FIGURES))
    return page(
        f"{job}: {title}",
        tag(
            "header",
            tag("p.kicker", f"Comparison of {len(runs)} runs"),
            tag("h1", job),
            _banner(comparisons),
        ),
        None if many else _changes(comparisons[0], "h2"),
        section("Stages", [_statuses(runs)]),
        section("Trends" if many else "Figures", [tag("div.figure-grid", drawn)] if drawn else []),
        section(
            f"Each run against {runs[0].label}",
            [
                fold(
                    [tag("span.name", each.new.label), badge(_word(each)), tag("span.muted", changes.verdict(each))],
                    _changes(each, "h4"),
                    is_open=each.regressed,
                )
                for each in comparisons
                if many
            ],
        ),
        tag("footer", f"Drawn from results files by jobrunner {__version__}."),
    )


def _word(comparison: Comparison) -> str:
    return "regression" if comparison.regressed else "ok"


def _banner(comparisons: Sequence[Comparison]) -> Element:
    first = comparisons[0]
    if len(comparisons) == 1:
        return banner(_word(first), tag("b", changes.pair(first)), f": {changes.verdict(first)}")
    if regressed := [each.new.label for each in comparisons if each.regressed]:
        return banner("regression", "In ", tag("b", ", ".join(regressed)), f", against {first.base.label}")
    return banner("ok", f"No later run has a regression against {first.base.label}")


def _changes(comparison: Comparison, heading: str) -> Iterator[Node]:
    if comparison.differences:
        yield tag(heading, changes.DIFFERENCES)
        yield table("differences", changes.DIFFERENCE_COLUMNS, changes.difference_rows(comparison))
    for effect, title, rows, is_minor in changes.sections(comparison, most=200, alike=8):
        columns = changes.CHANGE_COLUMNS if any(row[-1] for row in rows) else changes.CHANGE_COLUMNS[:-1]
        listed = table(f"changes.{effect.replace(' ', '-')}", columns, (row[: len(columns)] for row in rows))
        if not is_minor or len(rows) <= _UNFOLDED:
            yield tag(heading, title), listed
        else:
            yield tag(heading, title), fold(f"In {', '.join(dict.fromkeys(row[0] for row in rows))}", listed)
    yield tag("p.muted", changes.unchanged(comparison))


def _statuses(runs: Sequence[Run]) -> Element:
    names = dict.fromkeys(name for run in runs for name in run.results.stages)

    def status(record: Record | None) -> Element:
        return (
            badge("stale", f"{record.status}, stale")
            if record and record.stale
            else badge(record.status if record else "absent")
        )

    rows = [[tag("span.name", run.label), *(status(run.results.stages.get(name)) for name in names)] for run in runs]
    return tag("div.scrolls", table("matrix", ["Run", *names], rows))


def _side_by_side(base: Run, new: Run) -> Iterator[Element]:
    for stage, record in new.results.stages.items():
        for title, chart in record.charts.items():
            if earlier := base.results.stages.get(stage, Record()).charts.get(title):
                before = figures.of_chart(title, earlier, f"{stage}, {base.label}")
                after = figures.of_chart(title, chart, f"{stage}, {new.label}")
                for pair in zip(before, after, strict=False):
                    yield from pair


def _trends(runs: Sequence[Run], comparisons: Sequence[Comparison]) -> Iterator[Element]:
    """Metrics that regressed come first, then those that moved, then the rest of those with a direction."""
    moved = [
        (change.stage, change.name)
        for effect in ("regression", "fixed", "better", "changed")
        for comparison in comparisons
        for change in comparison.having(effect)
        if change.kind == "metric"
    ]
    directed = [
        (stage, name)
        for stage, record in runs[-1].results.stages.items()
        for name, metric in record.metrics.items()
        if metric.better and not is_timing(metric)
    ]
    for stage, name in dict.fromkeys([*moved, *directed]):
        found = [run.results.stages.get(stage, Record()).metrics.get(name) for run in runs]
        points = [(float(index), metric.value) for index, metric in enumerate(found) if metric]
        last = [metric for metric in found if metric][-1]
        chart = Chart(y_label=last.unit or "", lines={"": points})
        chart.log = "y" if figures.spans_decades(chart) else ""
        source = f"{stage}, {last.better} is better" if last.better else stage
        yield from figures.of_chart(name, chart, source, ticks=[run.label for run in runs])

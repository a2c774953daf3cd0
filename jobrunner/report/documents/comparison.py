"""The document of a comparison of two or more runs."""

from collections.abc import Iterator, Mapping, Sequence

from ...compare import Comparison, Run, Series
from ...records.results import Record
from .. import changes, facts, faults, verdicts
from ..blocks import Block, Document, Facts, Fold, Level, Paragraph, Section, Span, Table, Text, Verdict, status
from . import trends

_UNFOLDED_ROWS = 6


def document(series: Series, reports: Mapping[str, str], most_rows: int = 40) -> Document:
    """`reports` has the address of each run's own page, by its label. A list has about `most_rows` for each stage."""
    runs = series.runs
    blocks: list[Block] = [Section("Runs", of_runs(runs, reports))]
    if len(runs) == 2:
        blocks += _changes(series.comparisons[0], most_rows)
    else:
        steps, later = (_folds(each, series, most_rows) for each in (series.neighbours, series.against_base[1:]))
        blocks += [Section("Each run against the one before", steps), Section(f"Against {runs[0].label}", later)]
    blocks.append(Section("What moved", trends.figures(series)))
    return Document(f"Comparison of {len(runs)} runs", runs[-1].results.job, "", _verdict(series), blocks)


def _verdict(series: Series) -> Verdict:
    runs, ends = series.runs, series.against_base[-1]
    is_comparable, sentence = verdicts.comparability(series.comparisons)
    comparable = Paragraph(Span(sentence, tone="plain" if is_comparable else "warn"))
    is_qualified = not is_comparable or runs[-1].results.status != "ok" or any(run.results.narrowing for run in runs)
    word = verdicts.worst_word(series.comparisons)
    if len(runs) == 2:
        return Verdict(word, f"{verdicts.pair(ends)}: {verdicts.verdict(ends)}", [comparable], is_qualified)

    def listing(title: str, comparisons: Sequence[Comparison]) -> Section:
        rows: list[tuple[Text, Text]] = [
            (
                status(verdicts.word(each)),
                [Span(verdicts.pair(each), link=f"#{_anchor(each, series)}"), f": {verdicts.verdict(each)}"],
            )
            for each in comparisons
        ]
        return Section(title, [Facts(rows)])

    # Small moves that each pass may add up to a regression.
    others = [each for each in series.against_base[1:-1] if verdicts.word(each) != "ok"]
    blocks: list[Block] = [
        listing("First against last", [ends]),
        listing("Each against the one before", series.neighbours),
        listing("Others against the first", others if all(each.passes for each in series.neighbours) else []),
    ]
    return Verdict(
        word, f"{len(runs)} runs, from {runs[0].label} to {runs[-1].label}", [*blocks, comparable], is_qualified
    )


def _anchor(comparison: Comparison, series: Series) -> str:
    return f"pair-{[id(each) for each in series.comparisons].index(id(comparison))}"


def _folds(comparisons: Sequence[Comparison], series: Series, most_rows: int) -> Iterator[Fold]:
    for each in comparisons:
        pair, why = Span(verdicts.pair(each), "name"), Span(verdicts.verdict(each), "muted")
        title: Text = [status(verdicts.word(each)), " ", pair, ": ", why]
        is_open = not each.passes and any(each is step for step in series.neighbours)
        yield Fold(title, _changes(each, most_rows), _anchor(each, series), is_open=is_open)


def _changes(comparison: Comparison, most_rows: int) -> Iterator[Block]:
    for tone, title, columns, rows, is_minor in changes.sections(comparison, most=most_rows, alike=4):
        table = Table(columns, rows, f"changes.{tone}")
        yield Fold(Span(title, "name"), [table]) if is_minor and len(rows) > _UNFOLDED_ROWS else Section(title, [table])
    yield Paragraph(Span(changes.unchanged(comparison), "muted"))


def of_runs(runs: Sequence[Run], reports: Mapping[str, str]) -> Iterator[Block]:
    """What each ran on, and how each of its stages ended."""
    rows = [[Span(run.label, "name", link=reports.get(run.label, "")), *_conditions(run)] for run in runs]
    yield Table(("Run", "Status", "Upstream", "Hardware", "Software", "Started"), rows, "runs")
    names = dict.fromkeys(name for run in runs for name in run.results.stages)
    stages: list[tuple[Text, Text]] = [
        (run.label, [[_stage(name, run.results.stages.get(name)), " "] for name in names]) for run in runs
    ]
    yield Section("Their stages", [Facts(stages, "particulars.matrix")], level=Level.EVIDENCE)


def _conditions(run: Run) -> list[Text]:
    results, machine = run.results, facts.machine(run.results)
    upstream = [facts.release(results)]
    if results.sha and results.sha not in upstream[0]:
        upstream.append(f"commit {results.sha[:10]}")
    hardware = [machine.get("gpu") or machine.get("cpu"), f"{machine['cores']} cores" if "cores" in machine else None]
    return [
        _qualified(results.status, ["narrowed"] if results.narrowing else []),
        ", ".join(filter(None, upstream)),
        ", ".join(filter(None, hardware)),
        ", ".join(f"{name} {machine[name]}" for name in ("python", "torch", "triton") if name in machine),
        facts.date(results.started),
    ]


def _stage(name: str, record: Record | None) -> Span:
    if record is None:
        return status("absent", f"{name}: absent")
    remarks = [faults.tally(found)] if (found := faults.of_record(record)) else []
    return _qualified(record.status, remarks + ["stale"] * record.stale + ["narrowed"] * bool(record.narrowing), name)


def _qualified(word: str, remarks: Sequence[str], name: str = "") -> Span:
    """An `ok` with more to say is not green."""
    text = ", ".join([word, *remarks])
    return status("incomplete" if word == "ok" and remarks else word, f"{name}: {text}" if name else text)

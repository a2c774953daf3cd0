"""Runs and comparisons as Markdown, short enough for a comment on a pull request."""

from collections.abc import Iterator

from ..base.text import count, some
from ..compare import Series
from ..records.results import Record, Results
from . import changes, coverage, facts, faults, verdicts
from .blocks import bullets, document, escaped, fenced, folded, last_lines, table
from .faults import Ranked

_DETAILED_FAULTS = 10
_DETAILED_STAGES = 10
_LISTED_FAULTS = 40
_OUTPUT_LINES = 25


def of_run(results: Results) -> str:
    return document(_run_blocks(results))


def _run_blocks(results: Results) -> Iterator[str]:
    stages = results.stages.items()
    version = f" on {results.upstream.version}" if results.upstream and results.upstream.version else ""
    yield f"## {escaped(results.job + version)}: {results.status}, {escaped(facts.decision(results))}"
    yield facts.headline(results)
    yield bullets(facts.caveats(results))

    new, known = faults.split(faults.ranked(results))
    for each in new[:_DETAILED_FAULTS]:
        yield from _fault(each)
    yield from _fault_table("More faults", new[_DETAILED_FAULTS:])
    yield faults.how_to_accept(results)
    troubled = [(name, record) for name, record in stages if record.has_trouble_besides_faults]
    for name, record in troubled[:_DETAILED_STAGES]:
        yield from _trouble(name, record)
    yield from _fault_table("Known faults", known)

    if results.claims:
        rows = [[claim.claim, claim.claimed or "", claim.measured or "", claim.verdict] for claim in results.claims]
        yield "### Claims"
        yield table(("Claim", "Claimed", "Measured", "Verdict"), rows)
    yield "### Stages"
    rows = [[name, record.status, facts.took(record), facts.gist(record)] for name, record in stages]
    yield table(("Stage", "Status", "Time", "Result"), rows)
    if reruns := [record.rerun for _, record in stages if record.needs_attention and record.rerun]:
        yield folded("Rerun", fenced("\n".join(reruns)))
    if notes := [[name, note] for name, record in stages for note in record.notes]:
        yield table(("Stage", "Note"), notes)
    for name, record in stages:
        yield from _coverage(name, record)
    yield table(("Run", ""), (facts.provenance(results) | facts.digests(results)).items())


def _fault(each: Ranked) -> Iterator[str]:
    fault = each.fault
    yield f"### {each.number}. {faults.severity(fault).capitalize()}: {escaped(fault.title)}"
    particulars = faults.particulars(fault) | {"Fails": f"in {each.place}, {faults.failing(fault)}"}
    if fault.reproducer:
        particulars["Reproducer"] = fault.reproducer
    yield bullets(particulars)
    if fault.traceback.strip():
        yield folded("Traceback", fenced(last_lines(fault.traceback, _OUTPUT_LINES)))


def _fault_table(title: str, listed: list[Ranked]) -> Iterator[str]:
    if not listed:
        return
    rows = [
        [str(each.number), each.place, faults.brief(each.fault), each.fault.known or faults.severity(each.fault)]
        for each in listed[:_LISTED_FAULTS]
    ]
    if len(listed) > len(rows):
        rows.append(["…", "", count(len(listed) - len(rows), "more fault"), ""])
    yield f"### {title}"
    yield table(("No.", "Stage", "Fault", "Reason" if listed[0].fault.known else "Severity"), rows)


def _trouble(name: str, record: Record) -> Iterator[str]:
    yield f"### {escaped(name)}: {record.status}"
    if record.reason:
        yield bullets({"Reason": record.reason})
    if record.stderr.strip():
        yield folded("End of stderr", fenced(last_lines(record.stderr, _OUTPUT_LINES)))


def _coverage(name: str, record: Record) -> Iterator[str]:
    found = coverage.of(record)
    if found is None:
        return
    yield f"### Coverage of {escaped(name)}"
    if found.rows:
        yield table(found.columns, found.rows)
    if found.unreached:
        yield bullets({f"Never reached ({len(found.unreached):,})": some(found.unreached, 20)})
    if found.gaps:
        yield table(("Subjects", "Not covered"), ([subjects, "; ".join(phrases)] for subjects, phrases in found.gaps))
    if found.sensitivity:
        yield table(coverage.SENSITIVITY_COLUMNS, found.sensitivity)


def of_series(series: Series) -> str:
    return document(_series_blocks(series))


def _series_blocks(series: Series) -> Iterator[str]:
    comparisons = series.comparisons
    headings = [f"## {escaped(verdicts.pair(each))}: {escaped(verdicts.verdict(each))}" for each in comparisons]
    if len(comparisons) == 1:
        yield headings[0]
    else:
        yield f"## Comparison of {len(series.runs)} runs: {verdicts.worst_word(comparisons)}"
        rows = [[verdicts.pair(each), verdicts.word(each), verdicts.verdict(each)] for each in comparisons]
        yield table(("Runs", "Verdict", "Why"), rows)
    _, sentence = verdicts.comparability(comparisons)
    yield escaped(sentence)
    yield table(verdicts.RUN_COLUMNS, map(verdicts.run_row, series.runs))
    for heading, comparison in zip(headings, comparisons, strict=True):
        if len(comparisons) > 1:
            yield heading
        for section in changes.sections(comparison, most=40, alike=4):
            yield f"### {section.title}"
            yield table(section.columns, section.rows)
        yield changes.unchanged(comparison)

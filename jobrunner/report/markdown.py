"""GitHub-flavoured Markdown, short enough for a comment on a pull request."""

import re
from collections.abc import Iterable, Iterator, Sequence

from ..base.text import count, duration, inert, one_line
from ..compare import Comparison
from ..records.results import Record, Results
from . import changes, facts, summary

_COMMENT_CHARS = 65_000
_LISTED_FAILURES = 15
_STDERR_LINES = 25
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$#!]|(?<![^\W_])_|_(?![^\W_])|:(?=[\w+-]+:)")
# GitHub links these, and notifies their owners, even when they are escaped. It leaves code alone.
_LINKED = re.compile(r"([^\s|`\\]*(?:@\w|#\d|://|www\.)[^\s|`\\]*)")


def escaped(text: str) -> str:
    """For the inside of a line."""
    pieces = _LINKED.split(one_line(text, 600))
    return "".join(f"`{piece}`" if index % 2 else _MARKUP.sub(r"\\\g<0>", piece) for index, piece in enumerate(pieces))


def _fenced(text: str) -> str:
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
    return f"{fence}text\n{inert(text)}\n{fence}"


def _table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [columns, ["---"] * len(columns), *([escaped(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _document(blocks: Iterable[str]) -> str:
    text = ""
    for block in blocks:
        if len(text) + len(block) > _COMMENT_CHARS:
            rows = block[: max(0, _COMMENT_CHARS - len(text))].rpartition("\n")[0] if block.startswith("|") else ""
            return f"{text}{rows}\n\nCut short to fit a comment; `--format html` has the rest.\n"
        text += f"{block}\n\n"
    return text.removesuffix("\n")


def of_run(results: Results) -> str:
    return _document(_run_blocks(results))


def _run_blocks(results: Results) -> Iterator[str]:
    yield f"## {escaped(results.job)}: {results.status}"
    yield facts.headline(results)
    if results.claims:
        yield _table(
            ("Claim", "Claimed", "Measured", "Verdict"),
            ([claim.claim, claim.claimed or "", claim.measured or "", claim.verdict] for claim in results.claims),
        )
    yield _table(
        ("Stage", "Status", "Time", "Result"),
        (
            [name, record.status, "" if record.secs is None else duration(record.secs), summary.gist(record)]
            for name, record in results.stages.items()
        ),
    )
    for name, record in results.stages.items():
        if record.status in facts.TROUBLE:
            yield from _trouble(name, record)
    notes = [[name, note] for name, record in results.stages.items() for note in record.notes]
    notes += [
        [name, f"{count(len(failures), 'known failure')}, such as {next(iter(failures))}: {reason}"]
        for name, record in results.stages.items()
        for reason, failures in facts.known_failures(record).items()
    ]
    if notes:
        yield _table(("Stage", "Note"), notes)
    yield _table(("Run", ""), (facts.provenance(results) | facts.digests(results)).items())


def _trouble(name: str, record: Record) -> Iterator[str]:
    yield f"### {escaped(name)}: {record.status}"
    rows = [[key, one_line(check.detail, 300)] for key, check in facts.new_failures(record).items()]
    if rows:
        is_cut = len(rows) > _LISTED_FAILURES
        rest = [["…", "--format junit names every one"]] if is_cut else []
        yield _table(("Failing", "Detail"), rows[:_LISTED_FAILURES] + rest)
    if lines := record.stderr.strip().splitlines()[-_STDERR_LINES:]:
        stderr = _fenced("\n".join(line[:300] for line in lines))
        yield f"<details><summary>End of stderr</summary>\n\n{stderr}\n\n</details>"
    if record.rerun:
        yield _fenced(record.rerun)


def of_comparisons(comparisons: Sequence[Comparison]) -> str:
    return _document(_comparison_blocks(comparisons))


def _comparison_blocks(comparisons: Sequence[Comparison]) -> Iterator[str]:
    if len(comparisons) > 1:
        yield _table(("Runs", "Verdict"), ([changes.pair(each), changes.verdict(each)] for each in comparisons))
    for comparison in comparisons:
        yield f"## {escaped(changes.pair(comparison))}: {changes.verdict(comparison)}"
        if comparison.differences:
            yield f"### {changes.DIFFERENCES}"
            yield _table(changes.DIFFERENCE_COLUMNS, changes.difference_rows(comparison))
        for section in changes.sections(comparison, most=40, alike=4):
            yield f"### {section.title}"
            yield _table(changes.CHANGE_COLUMNS, section.rows)
        yield changes.unchanged(comparison)

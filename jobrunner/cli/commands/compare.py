"""`jobrunner compare`: what changed between runs, and whether it matters."""

import argparse
import io
import sys
from contextlib import redirect_stdout
from pathlib import Path

from ...compare import Series
from ...records import reading
from ...report import compared, document, junit, markdown, revisions, terminal, verdicts
from ...report.html import comparison as page

_FORMATS = ("table", "markdown", "json", "html", "junit")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("base", metavar="BASE", type=Path, help="a results.json or its folder")
    parser.add_argument("new", metavar="NEW", type=Path, nargs="+", help="each is held against BASE and the one before")
    parser.add_argument("--format", choices=_FORMATS, help="default: by the ending of FILE, else table")
    parser.add_argument("-o", "--output", metavar="FILE", type=Path, help="write here, and print only the verdict")
    parser.add_argument(
        "--fail-on",
        choices=["regression", "change"],
        default="regression",
        help="`change` also exits 1 when the same case gave different numbers (default: regression)",
    )
    parser.add_argument(
        "--set",
        metavar="KEY=VALUE",
        action="append",
        default=[],
        help="judge metrics otherwise: STAGE.metrics.NAME.tolerance=5%%, STAGE.metrics.NAME.better=lower",
    )


def main(args: argparse.Namespace) -> int:
    paths, fail_on_change = [args.base, *args.new], args.fail_on == "change"
    series = revisions.read_series(paths, args.set)
    document.refuse_to_overwrite(args.output, map(reading.results_path, paths))
    writers = {
        "table": _table,
        "markdown": markdown.of_series,
        "json": compared.as_json,
        "html": page.render,
        "junit": lambda series: junit.of_series(series, fail_on_change=fail_on_change),
    }
    chosen = document.chosen_format(args.format, args.output, _FORMATS, "table")
    if chosen == "table" and not args.output:
        compared.print_table(series)
    else:
        document.emit(writers[chosen](series), args.output)
    if args.output:
        compared.print_verdicts(series)
    document.add_to_step_summary(lambda: markdown.of_series(series))
    if fail_on_change:
        _warn_of_unseen_numbers(series)
    return int(series.regressed or (fail_on_change and series.drifted))


def _table(series: Series) -> str:
    with redirect_stdout(io.StringIO()) as text:
        compared.print_table(series)
    return text.getvalue()


def _warn_of_unseen_numbers(series: Series) -> None:
    for comparison in series.comparisons:
        if all(drift.state == "not comparable" for drift in comparison.drifts):
            why = comparison.drifts[0].detail if comparison.drifts else "no stage with sketches ran in both"
            terminal.say(
                f"--fail-on change: no numbers were compared in {verdicts.pair(comparison)}: {why}", sys.stderr
            )

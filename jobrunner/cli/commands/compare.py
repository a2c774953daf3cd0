"""`jobrunner compare`: what changed between runs, and whether it matters."""

import argparse
import io
from contextlib import redirect_stdout
from pathlib import Path

from ...compare import Series
from ...records import reading
from ...report import compared, compared_junit, document, markdown, revisions
from ...report.html import comparison as page

_FORMATS = ("table", "markdown", "json", "html", "junit")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("base", metavar="BASE", type=Path, help="a results.json or its folder")
    parser.add_argument(
        "new", metavar="NEW", type=Path, nargs="+", help="each is compared with BASE and the run before it"
    )
    parser.add_argument("--format", choices=_FORMATS, help="the format (default: by the ending of FILE, else table)")
    parser.add_argument("-o", "--output", metavar="FILE", type=Path, help="write here, and print only the verdict")
    parser.add_argument(
        "--fail-on",
        choices=["regression", "change"],
        default="regression",
        help="`change` also exits 1 when numbers changed, or none could be compared (default: regression)",
    )
    parser.add_argument(
        "--set",
        metavar="KEY=VALUE",
        action="append",
        default=[],
        help="change a metric's rule: STAGE.metrics.NAME.tolerance=5%%, .better=lower or .timing=true",
    )


def main(args: argparse.Namespace) -> int:
    paths = [args.base, *args.new]
    series = revisions.read_series(paths, args.set, fail_on_change=args.fail_on == "change")
    document.refuse_to_overwrite(args.output, map(reading.results_path, paths))
    writers = {
        "table": _table,
        "markdown": markdown.of_series,
        "json": compared.as_json,
        "html": page.render,
        "junit": compared_junit.of_series,
    }
    chosen = document.chosen_format(args.format, args.output, _FORMATS, "table")
    if chosen == "table" and not args.output:
        compared.print_table(series)
    else:
        document.emit(writers[chosen](series), args.output)
    if args.output:
        compared.print_verdicts(series)
    document.add_to_step_summary(lambda: markdown.of_series(series))
    return int(not series.passes)


def _table(series: Series) -> str:
    with redirect_stdout(io.StringIO()) as text:
        compared.print_table(series)
    return text.getvalue()

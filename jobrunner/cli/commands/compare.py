"""`jobrunner compare`: what changed between runs, and whether it matters."""

import argparse
from pathlib import Path

from ...records import reading
from ...report import compared_json, compared_junit, output, revisions, terminal
from ...report.documents import comparison
from ...report.render import markdown, text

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
    output.refuse_to_overwrite(args.output, map(reading.results_path, paths))
    document = comparison.document(series, {})
    writers = {
        "table": lambda: text.opening(document, terminal.Screen() if args.output else terminal.screen()),
        "markdown": lambda: markdown.render(document),
        "json": lambda: compared_json.of_series(series),
        "html": lambda: revisions.page(series, paths, args.output),
        "junit": lambda: compared_junit.of_series(series),
    }
    output.emit(writers[output.chosen_format(args.format, args.output, _FORMATS, "table")](), args.output)
    if args.output:
        terminal.write(text.verdict(document, terminal.screen()))
    output.add_to_step_summary(writers["markdown"])
    return int(not series.passes)

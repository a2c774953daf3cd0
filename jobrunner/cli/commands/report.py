"""`jobrunner report`: one run as a document."""

import argparse
from pathlib import Path

from ...base.errors import UserError
from ...records import reading
from ...report import issue, junit, output
from ...report.documents import run
from ...report.documents.place import Place
from ...report.render import html, markdown

_FORMATS = ("html", "markdown", "junit", "issue", "json")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results", metavar="RESULTS", type=Path, help="a results.json or its folder")
    parser.add_argument(
        "--format",
        choices=_FORMATS,
        help="`issue` is Markdown for the upstream's tracker (default: by the ending of FILE, else markdown)",
    )
    parser.add_argument("-o", "--output", metavar="FILE", type=Path, help="write here instead of to stdout")
    parser.add_argument(
        "--fault",
        metavar="N",
        type=int,
        action="append",
        default=[],
        help="with --format issue, only the fault that `show` gives this number; may be repeated",
    )


def main(args: argparse.Namespace) -> int:
    chosen = output.chosen_format(args.format, args.output, _FORMATS, "markdown")
    if args.fault and chosen != "issue":
        raise UserError("--fault goes with --format issue")
    results, path = reading.read_whole(args.results), reading.results_path(args.results)
    output.refuse_to_overwrite(args.output, [path])
    writers = {
        "html": lambda: html.render(run.document(results, Place(path))),
        "markdown": lambda: markdown.render(run.document(results, Place(path))),
        "junit": lambda: junit.of_run(results),
        "issue": lambda: issue.of_run(results, path.parent, args.fault),
        "json": lambda: results.model_dump_json(indent=1) + "\n",
    }
    output.emit(writers[chosen](), args.output)
    return 0

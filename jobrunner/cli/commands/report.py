import argparse
from pathlib import Path

from ...records import reading
from ...records.results import Results
from ...report import document, junit, markdown
from ...report.html import run


def _as_json(results: Results) -> str:
    return results.model_dump_json(indent=1) + "\n"


_DOCUMENTS = {"html": run.render, "markdown": markdown.of_run, "junit": junit.of_run, "json": _as_json}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results", metavar="RESULTS", type=Path, help="a results.json or its folder")
    parser.add_argument(
        "--format", choices=list(_DOCUMENTS), default="markdown", help="what to write to stdout (default: markdown)"
    )


def main(args: argparse.Namespace) -> int:
    document.emit(_DOCUMENTS[args.format](reading.read_whole(args.results)))
    return 0

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from ...base.errors import UserError
from ...compare import Comparison, Run, compare, rules
from ...compare.stages import ran
from ...records import reading
from ...records.results import Results
from ...report import compared, document, junit, markdown, terminal
from ...report.html import comparison as page

_DOCUMENTS = {
    "markdown": markdown.of_comparisons,
    "json": compared.as_json,
    "html": page.render,
    "junit": junit.of_comparisons,
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("base", metavar="BASE", type=Path, help="a results.json or its folder")
    parser.add_argument("new", metavar="NEW", type=Path, nargs="+", help="each is compared with BASE")
    parser.add_argument("--format", choices=["table", *_DOCUMENTS], default="table", help="default: table")
    parser.add_argument(
        "--set",
        metavar="KEY=VALUE",
        action="append",
        default=[],
        help="judge metrics otherwise: STAGE.metrics.NAME.tolerance=5%%, STAGE.metrics.NAME.better=lower",
    )


def main(args: argparse.Namespace) -> int:
    comparisons = _comparisons([args.base, *args.new], args.set)
    if args.format == "table":
        compared.print_table(comparisons)
    else:
        document.emit(_DOCUMENTS[args.format](comparisons))
    return int(any(comparison.regressed for comparison in comparisons))


def print_comparison(folders: Sequence[Path]) -> int:
    """Each later run against the first. Returns the exit code that `compare` would have, and raises no UserError."""
    try:
        return main(argparse.Namespace(base=folders[0], new=folders[1:], set=[], format="table"))
    except UserError as error:
        terminal.say(str(error), sys.stderr)
        return error.exit_code


def _comparisons(paths: Sequence[Path], assignments: Sequence[str]) -> list[Comparison]:
    every = [reading.read_whole(path) for path in paths]
    for assignment in assignments:
        rules.apply(assignment, every)
    base, *later = map(Run, _labels(every, paths), every)
    comparisons = [compare(base, new) for new in later]
    for path, comparison in zip(paths[1:], comparisons, strict=True):
        stages = comparison.new.results.stages
        shared = any(ran(record) and ran(stages.get(name)) for name, record in base.results.stages.items())
        if not shared and not comparison.having("regression", "fixed"):
            raise UserError(f"{paths[0]} and {path} have no stage that ran in both, so there is nothing to compare")
    return comparisons


def _labels(every: Sequence[Results], paths: Sequence[Path]) -> list[str]:
    """Commits or versions if they tell the runs apart, else the paths as they were given."""
    pins = [(each.sha or "")[:10] or (each.upstream.version if each.upstream else None) for each in every]
    distinct = [pin for pin in dict.fromkeys(pins) if pin]
    return distinct if len(distinct) == len(paths) else list(map(str, paths))

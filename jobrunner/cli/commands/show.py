"""`jobrunner show`: a run's summary, or one stage in full."""

import argparse
from pathlib import Path

from ...base.errors import UserError, suggest
from ...records import reading
from ...report import printing


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results", metavar="RESULTS", type=Path, help="a results.json or its folder")
    parser.add_argument(
        "stage", metavar="STAGE", nargs="?", help="show this stage's faults, checks, metrics and stderr"
    )


def main(args: argparse.Namespace) -> int:
    results, path = reading.read(args.results), reading.results_path(args.results)
    names = [*results.stages, *results.removed_stages]
    if args.stage is None:
        printing.print_summary(results, path)
    elif args.stage in names:
        printing.print_stage(results, args.stage, path)
    else:
        raise UserError(f"{path} has no stage '{args.stage}'; {suggest(args.stage, names)}")
    return 0

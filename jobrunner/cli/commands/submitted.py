"""The argument that `status`, `logs`, `fetch` and `cancel` share."""

import argparse
from pathlib import Path


def add_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "results", metavar="RESULTS", type=Path, nargs="+", help="a submitted job's results folder, or their parent"
    )

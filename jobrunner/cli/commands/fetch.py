"""`jobrunner fetch`: wait for a submitted job, and bring its results home."""

import argparse

from ...hosts import receipt, watch
from . import submitted


def configure(parser: argparse.ArgumentParser) -> None:
    submitted.add_argument(parser)


def main(args: argparse.Namespace) -> int:
    """Waits for the end, so that its exit code can be the audit's."""
    found = receipt.find(args.results)
    watch.check_reachable([each for each in found if not each.is_whole])
    with watch.leaving_jobs_running(found):
        watch.follow(found)
    return watch.conclude(found)

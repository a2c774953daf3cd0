"""`jobrunner cancel`: stop a submitted job."""

import argparse

from ... import hosts
from ...hosts import receipt, watch
from ...hosts.backends.base import HostError
from ...report import terminal
from . import submitted


def configure(parser: argparse.ArgumentParser) -> None:
    submitted.add_argument(parser)


def main(args: argparse.Namespace) -> int:
    """Stops every job before it waits for any, then brings home what they saved."""
    found = receipt.find(args.results)
    with watch.leaving_jobs_running(found):
        failures = []
        for each in watch.unsettled(found):
            host = hosts.named(each.host)
            try:
                if host.state(each).is_active:
                    host.cancel(each)
            except HostError as error:
                failures.append(error)
        if failures:
            raise failures[0]
        watch.follow(watch.unsettled(found))
    for each in found:
        terminal.say(f"{each.folder}: {each.name} has ended ({each.ending})")
    return 0

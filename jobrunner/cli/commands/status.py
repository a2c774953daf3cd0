"""`jobrunner status`: where a submitted job stands."""

import argparse

from ... import hosts
from ...hosts import receipt
from ...report import terminal
from . import submitted


def configure(parser: argparse.ArgumentParser) -> None:
    submitted.add_argument(parser)


def main(args: argparse.Namespace) -> int:
    for each in receipt.find(args.results):
        host = hosts.named(each.host)
        if each.exit_code is not None:
            where = f"ended ({each.ending}) and fetched, with exit code {each.exit_code}"
        else:
            state = host.state(each)
            hint = "" if state.is_active else f"; bring its results home with: {receipt.command('fetch', [each])}"
            where = f"{state.phase} ({state.detail}){hint}"
        terminal.say(f"{each.folder}: {each.name} on {host.title}: {where}")
    return 0

"""`jobrunner status`: where a submitted job stands."""

import argparse

from ... import hosts
from ...hosts import receipt
from ...records import reading
from ...report import terminal
from . import submitted


def configure(parser: argparse.ArgumentParser) -> None:
    submitted.add_argument(parser)


def main(args: argparse.Namespace) -> int:
    for each in receipt.find(args.results):
        host = hosts.named(each.host)
        if each.exit_code is not None:
            where = f"ended ({each.ending}) and fetched, with exit code {each.exit_code}"
            if each.delivered and (each.folder / each.delivered / reading.FILE_NAME).is_file():
                where += f"; the audit's status is {reading.read(each.folder / each.delivered).status}"
        else:
            state = host.state(each)
            hint = "" if state.is_active else f"; bring its results home with: {receipt.command('fetch', [each])}"
            where = f"{state.phase} ({state.detail}){hint}"
        terminal.say(f"{each.folder}: {each.name} on {host.title}: {where}")
    return 0

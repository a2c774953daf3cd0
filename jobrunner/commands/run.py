import argparse

from .. import runner
from ..views.live import Live
from . import options


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_run_options(parser)


def main(args: argparse.Namespace) -> int:
    codes = []
    for target in options.targets(args):
        outcome = runner.run(
            target.audit,
            target.folder,
            options.selection(args),
            fail_on=args.fail_on,
            command=target.command,
            observers=[Live()],
        )
        codes.append(outcome.exit_code)
        if outcome.exit_code > 128:
            break
    return max(codes)

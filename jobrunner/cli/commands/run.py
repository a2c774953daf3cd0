import argparse
from collections.abc import Sequence

from ...report import terminal
from ...run import runner
from ...run.target import run_target as run_one
from . import options


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_run_options(parser)


def run_target(
    target: options.Target, args: argparse.Namespace, observers: Sequence[runner.Observer] = ()
) -> runner.Outcome:
    return run_one(target, options.selection(args), fail_on=args.fail_on, observers=observers)


def main(args: argparse.Namespace) -> int:
    targets, codes = options.targets(args), []
    for target in targets:
        codes.append(run_target(target, args).exit_code)
        if codes[-1] > 128:
            return codes[-1]
        if len(targets) > 1:
            terminal.say()
    if len(targets) > 1:
        from ...report.revisions import print_comparison  # not at every run's start

        print_comparison([target.folder for target in targets], targets[0].folder.parent)
    return max(codes)

"""`jobrunner run`: run a job on one revision or several."""

import argparse

from ...report import terminal
from ...run.target import run_target
from . import options


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_run_options(parser)


def main(args: argparse.Namespace) -> int:
    targets, worst = options.targets(args), 0
    for target in targets:
        code = run_target(target, options.selection(args), fail_on=args.fail_on).exit_code
        if code > 128:  # stopped by a signal
            return code
        worst = max(worst, code)
        if len(targets) > 1:
            terminal.say()
    if len(targets) > 1:
        from ...report.revisions import print_comparison  # not at every run's start

        print_comparison([target.folder for target in targets], targets[0].folder.parent)
    return worst

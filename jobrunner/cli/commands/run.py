"""`jobrunner run`: run a job on one revision or several."""

import argparse
from dataclasses import replace

from ...report import terminal
from ...run.target import run_target
from . import narrowing, options


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_run_options(parser)
    narrowing.add_options(parser)


def main(args: argparse.Namespace) -> int:
    targets, worst = options.targets(args), 0
    if narrowing.is_asked_for(args):
        narrowing.apply(args, targets)
        targets = options.targets(args)
    selection = replace(options.selection(args), stops_at_failure=args.stop_at_first_fault)
    for target in targets:
        code = run_target(target, selection, fail_on=args.fail_on).exit_code
        if code > 128:  # stopped by a signal
            return code
        worst = max(worst, code)
        if len(targets) > 1:
            terminal.say()
    if len(targets) > 1:
        from ...report.revisions import print_comparison  # not at every run's start

        print_comparison([target.folder for target in targets], targets[0].folder.parent)
    return worst

"""`jobrunner check`: validate a job without running any of it."""

import argparse

from ...base.text import count
from ...job import loader
from ...report import terminal
from ...run.runner import redactor_for
from . import options


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_job_options(parser)
    parser.add_argument("--rev", metavar="PIN", help="validate it for this commit or version")


def main(args: argparse.Namespace) -> int:
    audit = loader.load(args.job, args.set, args.upstream, args.rev)
    redactor = redactor_for(audit)
    upstream = f" on {audit.upstream.spec}" if audit.upstream else ""
    terminal.say(redactor.text(f"{audit.job.name} is valid: {count(len(audit.steps), 'stage')}{upstream}"))
    rows = [[step.name, f"uses {step.uses}" if step.uses else f"runs {step.stage.run}"] for step in audit.steps]
    terminal.table(redactor.value(rows))
    return 0

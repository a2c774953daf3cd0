"""`jobrunner submit`: run a job on another machine."""

import argparse
import tempfile
from contextlib import ExitStack
from pathlib import Path

from ... import hosts
from ...base.errors import UserError
from ...base.redact import Redactor
from ...hosts import assembly, order, receipt, submission, watch
from ...hosts.receipt import Receipt
from ...report import terminal
from ...run import runner
from ...run.target import Target
from . import options

_NEXT = ("status", "logs", "fetch", "cancel")


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_run_options(parser)
    parser.add_argument("--on", required=True, choices=hosts.NAMES, help="the host")
    parser.add_argument(
        "--flavor", help="the hardware, as the host names it: h200 (hf), device=0 (docker), h100:1 (slurm, sky), or cpu"
    )
    parser.add_argument("--image", help="an image with Python 3.11 or newer, pip and torch (default: PyTorch's own)")
    parser.add_argument(
        "--bucket",
        metavar="URL",
        help="where results are stored until fetched: hf://buckets/OWNER/NAME, s3://… or gs://…",
    )
    parser.add_argument("--namespace", metavar="ORG", help="the Hugging Face organisation that pays (default: you)")
    parser.add_argument(
        "--host-option",
        metavar="WORD",
        action="append",
        default=[],
        help="one more argument for sbatch, docker create or sky launch: --host-option=--partition=gpu",
    )
    parser.add_argument("--dry-run", action="store_true", help="print what would be sent, and send nothing")
    parser.add_argument("--detach", action="store_true", help="return once the job is submitted")


def main(args: argparse.Namespace) -> int:
    targets = options.targets(args)
    asked = assembly.Options(
        on=args.on,
        selection=options.selection(args),
        fail_on=args.fail_on,
        dry_run=args.dry_run,
        flavor=args.flavor,
        image=args.image,
        bucket=args.bucket,
        namespace=args.namespace,
        host_options=args.host_option,
    )
    assembly.check_options(asked, targets[0].audit)
    redactor = runner.redactor_for(targets[0].audit)
    started: list[Receipt] = []
    try:
        with ExitStack() as stack:
            if not args.dry_run:
                for target in targets:
                    submission.claim(target.folder, args.resume or bool(args.only), stack)
            with watch.leaving_jobs_running(started):
                _submit(targets, asked, redactor, started)
                stack.close()
                if args.dry_run:
                    return 0
                if args.detach:
                    terminal.say("\n".join(f"  {receipt.command(verb, started)}" for verb in _NEXT))
                    return 0
                watch.follow(started)
    except UserError as error:
        error.args = (redactor.text(str(error)),)  # a tool may quote the job's own secrets
        raise
    return watch.conclude(started)


def _submit(targets: list[Target], asked: assembly.Options, redactor: Redactor, started: list[Receipt]) -> None:
    host = hosts.named(asked.on)
    with tempfile.TemporaryDirectory(prefix="jobrunner-submit-") as scratch:
        request, order_text = assembly.assemble(targets, asked, Path(scratch))
        if asked.dry_run:
            terminal.say(redactor.text(f"\n{order.FILE_NAME}:\n{order_text}\n\n{host.preview(request)}"))
        else:
            submission.start(asked.on, request, host.prepare(request, order_text), started)

"""`jobrunner reproduce`: run a job again from its results folder, and say whether it came out the same."""

import argparse
import os
import tempfile
from pathlib import Path

from ...base.errors import StorageError, UserError
from ...compare import sameness
from ...records import reading
from ...records.results import Results
from ...records.store import saving, write_atomically
from ...report import output, terminal
from ...report.documents import reproduction
from ...report.render import html, text
from ...reproduce.announcing import announce
from ...reproduce.one_fault import run_reproducer
from ...reproduce.preparing import Preparation, Supplies
from ...reproduce.received import Received
from ...reproduce.workplace import Workplace
from ...run import runner
from ...run.plan import Selection
from ...run.target import Target, run_target

_PAGE = "reproduction.html"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results", metavar="RESULTS", type=Path, help="a results folder, which is only read")
    parser.add_argument("--out", metavar="DIR", help="the new results (default: $OUT_DIR, else RESULTS-reproduced)")
    repeatable = {
        "--only": ("A,B", "run these stages and what they need"),
        "--file": ("PATH", "data or another file that the results only name, or a folder to look in"),
        "--upstream": ("SPEC", "the audited code, where it is on this machine"),
        "--set": ("KEY=VALUE", "a value that was private, and so was not kept"),
    }
    for flag, (metavar, meaning) in repeatable.items():
        parser.add_argument(flag, metavar=metavar, action="append", default=[], help=meaning)
    parser.add_argument("--fault", metavar="N", type=int, help="run only the reproducer of this fault")
    parser.add_argument("--dry-run", action="store_true", help="only say what would run, and what is missing")


def main(args: argparse.Namespace) -> int:
    received = Received.open(args.results)
    if args.fault is not None and (args.only or args.out):
        raise UserError("--fault runs one script and writes no results, so it takes neither --only nor --out")
    for path in args.file:
        if not os.path.exists(path):
            raise UserError(f"--file: there is nothing at {path}")
    supplies = Supplies([Path(path).resolve() for path in args.file], args.upstream, args.set)
    with tempfile.TemporaryDirectory(prefix="jobrunner-", ignore_cleanup_errors=True) as scratch:
        if args.fault is not None:
            return run_reproducer(received, args.fault, supplies, Path(scratch), dry_run=args.dry_run)
        folder = _new_folder(received, args.out or os.environ.get("OUT_DIR"))
        preparation = Preparation(received, supplies, Workplace(Path(scratch)))
        prepared = preparation.prepare(Selection.parse(args.only, [], resume=False).only)
        announce(received, prepared, runner.redactor_for(prepared.audit))
        if args.dry_run:
            return 0
        others = tuple(step.name for step in prepared.audit.steps if step.name not in prepared.stages)
        target = Target(prepared.audit, folder, None, _command(args, folder))
        try:
            outcome = run_target(target, Selection(skip=others), observers=[_RemovePage()])
            if outcome.exit_code > 128:  # stopped by a signal
                return outcome.exit_code
            return _conclude(sameness.judge(received.results, outcome.results, prepared.stages), received, folder)
        except StorageError as error:
            error.exit_code = 1
            raise


class _RemovePage(runner.Observer):
    """If this run is stopped, an earlier verdict must not stand for it."""

    def job_started(self, results: Results, folder: Path, names: object) -> None:
        (folder / _PAGE).unlink(missing_ok=True)


def _new_folder(received: Received, out: str | None) -> Path:
    old = received.folder.resolve()
    new = Path(out) if out else terminal.short(old.with_name(f"{old.name}-reproduced"))
    if new.resolve().is_relative_to(old):
        raise UserError(f"--out: {new} is within {received.folder}, which stays as it is; choose another folder")
    return new


def _command(args: argparse.Namespace, folder: Path) -> list[str]:
    command = ["jobrunner", "reproduce", str(args.results), "--out", str(folder)]
    for flag, values in (("--file", args.file), ("--upstream", args.upstream), ("--set", args.set)):
        command += [word for value in values for word in (flag, value)]
    return command


def _conclude(judged: sameness.Reproduction, received: Received, folder: Path) -> int:
    folders = {judged.comparison.base.label: received.folder, judged.comparison.new.label: folder}
    files = {label: each / reading.FILE_NAME for label, each in folders.items()}
    document = reproduction.document(judged, output.report_addresses(files, folder / _PAGE))
    with saving(folder / _PAGE):
        write_atomically(folder / _PAGE, html.render(document).encode())
    terminal.say(f"Reproduction: {folder / _PAGE}\n")
    terminal.write(text.summary(document))
    return int(not judged.is_same)

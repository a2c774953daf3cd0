"""The options that say which audit to run, shared by the commands that run one."""

import argparse
import os

from ...base.errors import UserError
from ...job import loader
from ...run.plan import Selection
from ...run.target import Target, results_folder


def add_job_options(parser: argparse.ArgumentParser, *, job: bool = True) -> None:
    """`job=False` is for a command that writes the job itself."""
    if job:
        parser.add_argument("job", metavar="JOB", help="a YAML file, a folder with a job.yaml, or a shipped job's name")
    parser.add_argument("--upstream", metavar="SPEC", help="audit this instead of the job's upstream")
    add_changes(parser)


def add_changes(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        metavar="KEY=VALUE",
        action="append",
        default=[],
        help="change one value of the job, as in STAGE.with.steps=400 or timeout=1h",
    )
    parser.add_argument(
        "--known",
        metavar="FILE",
        dest="set",
        action="append",
        type=lambda path: f"known={os.path.abspath(path)}",
        help="do not fail for the faults in this file, which `jobrunner accept` writes",
    )


def add_run_options(parser: argparse.ArgumentParser, *, job: bool = True) -> None:
    add_job_options(parser, job=job)
    parser.add_argument(
        "--rev",
        metavar="PIN",
        action="append",
        default=[],
        help="audit this commit or version; repeat it to compare several",
    )
    parser.add_argument("--out", metavar="DIR", help="the results folder (default: $OUT_DIR, else runs/<job>/<pin>)")
    parser.add_argument(
        "--only", metavar="A,B", action="append", default=[], help="run these stages and what they need"
    )
    parser.add_argument("--skip", metavar="A,B", action="append", default=[], help="leave these stages out")
    parser.add_argument("--resume", action="store_true", help="run only the stages that are not ok, or are stale")
    parser.add_argument(
        "--fail-on", choices=["any", "required"], default="any", help="which stages decide the exit code (default: any)"
    )


def selection(args: argparse.Namespace) -> Selection:
    return Selection.parse(args.only, args.skip, args.resume)


def target(args: argparse.Namespace, rev: str | None, *, one_of_many: bool) -> Target:
    audit = loader.load(args.job, args.set, args.upstream, rev)
    out = args.out or os.environ.get("OUT_DIR")
    folder = results_folder(audit, out, one_of_many=one_of_many)
    command = ["jobrunner", "run", args.job]
    if args.upstream:
        command += ["--upstream", args.upstream]
    if rev:
        command += ["--rev", rev]
    for assignment in args.set:
        command += ["--set", assignment]
    if out:
        command += ["--out", str(folder)]
    return Target(audit, folder, rev, command)


def targets(args: argparse.Namespace) -> list[Target]:
    """Every revision, validated before the first one runs."""
    found = [target(args, rev, one_of_many=len(args.rev) > 1) for rev in args.rev or [None]]
    if len({each.folder for each in found}) < len(found):
        raise UserError("--rev: a revision is given twice; to run one twice, use two --out folders")
    selection(args).check(found[0].audit.steps)
    return found

"""`jobrunner scan`: write a pinned job that scans a library, and run it."""

import argparse
import io
import os
import re
import shlex
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from ...api import Failed
from ...base.errors import UserError
from ...run.target import folder_name
from ...sources import index, upstream
from ...sources.upstream import Upstream
from . import narrowing, options
from .written_job import from_job, requirement_from_job, write_and_run

_USAGE = """%(prog)s NAME[==VERSION] [options]
       %(prog)s --package MODULE [options] -- COMMAND..."""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = _USAGE
    parser.add_argument(
        "words",
        nargs=argparse.REMAINDER,
        metavar="NAME, -- COMMAND",
        help="a release, or any other upstream; and a command to record in place of its tests",
    )
    parser.add_argument(
        "--package",
        metavar="MODULE",
        action="append",
        default=[],
        help="whose code to record (default: the upstream's)",
    )
    parser.add_argument("--tests", metavar="WHERE", help="a folder, an archive or git+URL@COMMIT that has the tests")
    parser.add_argument(
        "--require", metavar="PACKAGE", action="append", default=[], help="also install this, for the workload"
    )
    parser.add_argument("--effort", choices=["quick", "normal", "thorough"], help="how much to try (default: normal)")
    parser.add_argument("--record-time", metavar="TIME", help="stop the workload after this long, such as 2m")
    parser.add_argument("--quiet-time", metavar="TIME", help="stop the workload after this long with nothing new")
    parser.add_argument(
        "--keep-recorded-values",
        action="store_true",
        help="save real recorded values beside a reproducer, if only they show the fault",
    )
    options.add_run_options(parser, job=False)
    narrowing.add_options(parser)
    parser.set_defaults(parse_more=parser.parse_args)


def main(args: argparse.Namespace) -> int:
    name, command = _name_and_command(args)
    _require_a_whole_request(name, command, args)
    pinned = _pinned(name, args.rev) if name else None
    title = _title(pinned, args.package)
    folder = _folder(title, pinned, args)
    job = _job(title, pinned, command, folder, args)
    if len(args.rev) == 1:
        args.rev = []  # the job is pinned to it
    return write_and_run("scan", job, folder, args)


def _name_and_command(args: argparse.Namespace) -> tuple[str | None, list[str]]:
    """argparse cannot tell a NAME from a command's first word, so it hands over everything from either on."""
    split = args.words.index("--") if "--" in args.words else len(args.words)
    before, command = args.words[:split], args.words[split + 1 :]
    if "--" in args.words and not command:
        raise UserError("jobrunner scan: there is no command after --")
    if not before:
        return args.upstream, command
    args.parse_more(before[1:], args)
    if args.words:
        raise UserError(f"jobrunner scan: unexpected '{args.words[0]}'; a command goes after --")
    if args.upstream:
        raise UserError("jobrunner scan: give NAME or --upstream, not both")
    return before[0], command


def _require_a_whole_request(name: str | None, command: list[str], args: argparse.Namespace) -> None:
    if command and args.tests:
        raise UserError("jobrunner scan: the workload is either --tests or a command, not both")
    if name:
        return
    if not args.package or not (command or args.tests):
        raise UserError("jobrunner scan: give a library's NAME, or --package MODULE -- COMMAND (see --help)")
    if args.require or args.rev:
        raise UserError("jobrunner scan: --require and --rev need a library's NAME; without one nothing is installed")


def _pinned(name: str, revisions: list[str]) -> Upstream:
    """As for pip, a bare name is a release even where a folder has that name."""
    try:
        is_release = re.match(r"[\w.-]+\s*(\[.*\])?\s*($|[<>=~!])", name) and not name.endswith(upstream.ARCHIVES)
        if is_release and not name.startswith("."):
            name = _newest_release(name, revisions)
        found = upstream.parse(name, Path.cwd())
        return found.at(revisions[0]) if revisions else found
    except (ValueError, Failed) as error:
        raise UserError(f"jobrunner scan: {error}") from None


def _newest_release(name: str, revisions: list[str]) -> str:
    try:
        wanted = Requirement(name)
    except InvalidRequirement:
        raise ValueError(f"'{name}' is not a release; write NAME or NAME==VERSION") from None
    if re.search(r"==[^,*]*$", name) and len(wanted.specifier) == 1:
        return name
    if revisions:
        version = "0"  # --rev replaces it
    else:
        with redirect_stdout(io.StringIO()):  # its retries are a stage's log, not a command's output
            versions = list(wanted.specifier.filter(index.releases(wanted.name)))
        if not versions:
            raise ValueError(f"the package index has no release that matches {name}")
        version = versions[-1]
    extras = f"[{','.join(sorted(wanted.extras))}]" if wanted.extras else ""
    return f"{wanted.name}{extras}=={version}"


def _title(pinned: Upstream | None, packages: list[str]) -> str:
    if pinned is None:
        subject = packages[0]
    elif pinned.kind == "index":
        subject = canonicalize_name(pinned.location)
    else:
        subject = Path(pinned.location).name.removesuffix(".git")
    return f"scan-{folder_name(subject)}"[:100]


def _folder(title: str, pinned: Upstream | None, args: argparse.Namespace) -> Path:
    """Where the results go; or, with several revisions, the folder above theirs."""
    if out := args.out or os.environ.get("OUT_DIR"):
        return Path(out)
    if len(args.rev) > 1:
        return Path("runs", title)
    return Path("runs", title, folder_name(pinned.label if pinned else ""))


def _job(
    title: str, pinned: Upstream | None, command: list[str], folder: Path, args: argparse.Namespace
) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    if args.package:
        settings["packages"] = args.package
    if command:
        settings["run"] = shlex.join(command)
    if command or pinned is None:
        settings["directory"] = from_job(".", folder)
    if args.tests and "://" not in args.tests and not os.path.exists(os.path.expanduser(args.tests)):
        raise UserError(f"--tests: there is no folder or archive at {args.tests}")
    if args.tests:
        settings["tests"] = args.tests if "://" in args.tests else from_job(args.tests, folder)
    for key in ("effort", "record_time", "quiet_time", "keep_recorded_values"):
        if value := getattr(args, key):
            settings[key] = value
    scan = {"name": "scan", "with": settings} if settings else {"name": "scan"}
    if pinned is None:
        return {"name": title, "stages": [scan]}
    install: dict[str, Any] = {"name": "install", "required": True}
    if args.require:
        install["with"] = {"requirements": [requirement_from_job(need, folder) for need in args.require]}
    spec = from_job(pinned.location, folder) if pinned.kind == "local" else pinned.spec
    return {"name": title, "upstream": spec, "stages": [install, scan]}

"""`jobrunner scan`: write a pinned job that scans a library, and run it."""

import argparse
import hashlib
import io
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from ruamel.yaml import YAML

from ...api import Failed
from ...base.errors import UserError
from ...base.redact import Redactor
from ...records.store import saving, write_atomically
from ...run.target import folder_name
from ...sources import index, upstream
from ...sources.upstream import Upstream
from . import narrowing, options, run

_USAGE = """%(prog)s NAME[==VERSION] [options]
       %(prog)s --package MODULE [options] -- COMMAND..."""
_HEADER = "# Written by `jobrunner scan` ({digest}). If you edit it, run it with `jobrunner run`.\n"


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
    parser.add_argument("--quiet-time", metavar="TIME", help="stop it once it has only repeated itself for this long")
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
    content = _as_file(_job(title, pinned, command, folder, args))
    if Redactor([os.environ]).text(content) != content:
        raise UserError(
            "the command or a URL holds a secret, which would be saved with the results; "
            "leave it in a variable, as in: -- bash -c 'python train.py --token \"$HF_TOKEN\"'"
        )
    args.job, args.upstream = str(folder / "job.yaml"), None
    if len(args.rev) == 1:
        args.rev = []  # the job is pinned to it
    with _written(folder / "job.yaml", content):
        return run.main(args)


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
    def from_job(path: str) -> str:
        relative = os.path.relpath(os.path.realpath(os.path.expanduser(path)), os.path.realpath(folder))
        return relative if relative.startswith(".") else f"./{relative}"

    settings: dict[str, Any] = {}
    if args.package:
        settings["packages"] = args.package
    if command:
        settings["run"] = shlex.join(command)
    if command or pinned is None:
        settings["directory"] = from_job(".")
    if args.tests and "://" not in args.tests and not os.path.exists(os.path.expanduser(args.tests)):
        raise UserError(f"--tests: there is no folder or archive at {args.tests}")
    if args.tests:
        settings["tests"] = args.tests if "://" in args.tests else from_job(args.tests)
    for key in ("effort", "record_time", "quiet_time", "keep_recorded_values"):
        if value := getattr(args, key):
            settings[key] = value
    scan = {"name": "scan", "with": settings} if settings else {"name": "scan"}
    if pinned is None:
        return {"name": title, "stages": [scan]}
    install: dict[str, Any] = {"name": "install", "required": True}
    if args.require:
        requirements = [from_job(need) if need.startswith((".", "/", "~")) else need for need in args.require]
        install["with"] = {"requirements": requirements}
    spec = from_job(pinned.location) if pinned.kind == "local" else pinned.spec
    return {"name": title, "upstream": spec, "stages": [install, scan]}


def _as_file(job: dict[str, Any]) -> str:
    yaml, body = YAML(), io.StringIO()
    yaml.width = 1 << 20  # a command stays on one line
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.dump(job, body)
    return _with_header(body.getvalue())


def _with_header(body: str) -> str:
    """The digest tells a later scan whether the file may be replaced."""
    return _HEADER.format(digest=hashlib.sha256(body.encode()).hexdigest()[:8]) + body


@contextmanager
def _written(path: Path, content: str) -> Iterator[None]:
    """If the run is refused, the folder is left as it was found."""
    if path.parent.exists() and not path.parent.is_dir():
        raise UserError(f"{path.parent} is a file; --out takes a folder")
    new_folders = [folder for folder in path.parents if not folder.exists()]
    with saving(path):
        earlier = path.read_text(errors="replace") if path.exists() else None
        if earlier is not None and earlier != _with_header(earlier.partition("\n")[2]):
            raise UserError(
                f"{path} was written or edited by you, and is kept; "
                f"run it with `jobrunner run {shlex.quote(str(path))}`, or choose another folder with --out"
            )
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content.encode())
    try:
        yield
    except UserError as error:
        if error.exit_code == UserError.exit_code:
            _restore(path, earlier, new_folders)
        raise


def _restore(path: Path, earlier: str | None, new_folders: list[Path]) -> None:
    with suppress(OSError):  # the refusal is the thing to report
        if earlier is not None:
            write_atomically(path, earlier.encode())
            return
        path.unlink()
        for folder in new_folders:
            folder.rmdir()

"""For the commands that write a job into its results folder, and run it."""

import argparse
import hashlib
import io
import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from ...base.errors import UserError
from ...base.redact import Redactor
from ...records.store import saving, write_atomically
from . import run

_HEADER = "# Written by `jobrunner {command}` ({digest}). If you edit it, run it with `jobrunner run`.\n"


def write_and_run(command: str, job: dict[str, Any], folder: Path, args: argparse.Namespace) -> int:
    """`args` are those of `jobrunner run`, but for the job."""
    content = _as_file(command, job)
    if Redactor([os.environ]).text(content) != content:
        raise UserError(
            "the command or a URL holds a secret, which would be saved with the results; "
            "leave it in a variable, as in: -- bash -c 'python train.py --token \"$HF_TOKEN\"'"
        )
    args.job, args.upstream = str(folder / "job.yaml"), None
    with _written(command, folder / "job.yaml", content):
        return run.main(args)


def from_job(path: str, folder: Path) -> str:
    """A path of the command line, as a job in this folder spells it."""
    relative = os.path.relpath(os.path.realpath(os.path.expanduser(path)), os.path.realpath(folder))
    return relative if relative.startswith(".") else f"./{relative}"


def requirement_from_job(requirement: str, folder: Path) -> str:
    return from_job(requirement, folder) if requirement.startswith((".", "/", "~")) else requirement


def _as_file(command: str, job: dict[str, Any]) -> str:
    yaml, body = YAML(), io.StringIO()
    yaml.width = 1 << 20  # a command stays on one line
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.dump(job, body)
    return _with_header(command, body.getvalue())


def _with_header(command: str, body: str) -> str:
    """The digest tells a later command whether the file may be replaced."""
    return _HEADER.format(command=command, digest=hashlib.sha256(body.encode()).hexdigest()[:8]) + body


@contextmanager
def _written(command: str, path: Path, content: str) -> Iterator[None]:
    """If the run is refused, the folder is left as it was found."""
    if path.parent.exists() and not path.parent.is_dir():
        raise UserError(f"{path.parent} is a file; --out takes a folder")
    new_folders = [folder for folder in path.parents if not folder.exists()]
    with saving(path):
        earlier = path.read_text(errors="replace") if path.exists() else None
        if earlier is not None and earlier != _with_header(command, earlier.partition("\n")[2]):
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

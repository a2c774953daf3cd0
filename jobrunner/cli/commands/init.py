"""`jobrunner init`: write a job file to start from."""

import argparse
import io
import json
import os
import re
import shlex
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

from ...api import Failed
from ...base.errors import UserError
from ...report import terminal
from ...sources import fetching, upstream
from ...sources.upstream import Upstream
from ..templates import kernels, optimizer
from ..templates.draft import Draft, filled
from ..templates.library import Library

_TEMPLATES = {"optimizer": optimizer.draft, "kernels": kernels.draft}
_ADAPTER = "adapter.py"


class _Silent:
    def progress(self, **figures: object) -> None:
        pass


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "path", metavar="PATH", nargs="?", type=Path, default="job.yaml", help="a file or folder (default: job.yaml)"
    )
    parser.add_argument("--template", choices=_TEMPLATES, help="write a whole audit, from what the upstream exports")
    parser.add_argument("--upstream", metavar="SPEC", help="the library: NAME==VERSION, or any other upstream")


def main(args: argparse.Namespace) -> int:
    path = args.path if args.path.suffix in (".yaml", ".yml") else args.path / "job.yaml"
    if args.template and not args.upstream:
        raise UserError("jobrunner init: a template is filled in from a library; add --upstream NAME==VERSION")
    for file in [path, path.with_name(_ADAPTER)] if args.template else [path]:
        if os.path.lexists(file):
            raise UserError(f"{file} exists, and is kept; give `jobrunner init` another folder")
    draft = _draft(args.template, args.upstream, path.parent) if args.upstream else Draft(filled("starter"))
    files = {path: draft.job} | ({path.with_name(_ADAPTER): draft.adapter} if draft.adapter else {})
    for file, text in files.items():
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            with file.open("x", encoding="utf-8") as stream:
                stream.write(text)
        except OSError as error:
            raise UserError(f"cannot write {file}: {error.strerror}") from None
    for line in (f"Wrote {' and '.join(map(str, files))}.", *draft.remarks):
        terminal.say(line)
    terminal.say(f"Run it with: jobrunner run {shlex.quote(str(path))}")
    return 0


def _draft(template: str | None, spec: str, folder: Path) -> Draft:
    try:
        pinned = upstream.parse(spec, Path.cwd())
    except ValueError as error:
        raise UserError(f"--upstream: {error}") from None
    stem = re.sub(r"(-\d.*|\.git)$", "", Path(pinned.location).name) if pinned.kind != "index" else pinned.location
    name = re.sub(r"[^A-Za-z0-9._-]+", "-", stem).strip("._-") or "my-audit"
    spec = os.path.relpath(pinned.location, folder.resolve()) if pinned.kind == "local" else pinned.spec
    in_yaml = spec if pinned.kind == "index" else json.dumps(spec, ensure_ascii=False)
    if template is None:
        return Draft(filled("library", name=name, upstream=in_yaml))
    return _TEMPLATES[template](_read(pinned), name, in_yaml)


def _read(pinned: Upstream) -> Library:
    with (
        tempfile.TemporaryDirectory() as scratch,
        redirect_stdout(io.StringIO()),
    ):  # pip's retries are no output of ours
        source = Path(scratch, "source")
        try:
            fetched = fetching.fetch(pinned, _Silent())
            fetching.unpack(fetched.wheel or fetched.source, source, pinned.subdirectory)
        except Failed as error:
            raise UserError(f"--upstream: {error}") from None
        return Library(source)

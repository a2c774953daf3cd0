"""`jobrunner diff`: write a pinned job that runs a script in two ways, and run it."""

import argparse
import os
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...base import digests, variables
from ...base.errors import UserError
from ...run.target import folder_name
from ...sources import upstream
from ...sources.upstream import Upstream
from . import options
from .written_job import from_job, requirement_from_job, write_and_run

_USAGE = "%(prog)s --a SIDE... --b SIDE... [options] -- COMMAND..."
_SIDE = "NAME=VALUE, a pinned release or other upstream, or a virtual environment's folder; may be repeated"


@dataclass
class _Side:
    env: dict[str, str] = field(default_factory=dict)
    upstreams: list[Upstream] = field(default_factory=list)
    venv: str | None = None


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = _USAGE
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="-- COMMAND", help="your script, as you run it")
    for name in ("a", "b"):
        parser.add_argument(f"--{name}", metavar="SIDE", action="extend", nargs="+", required=True, help=_SIDE)
    parser.add_argument("--steps", metavar="N", type=int, help="how many steps to compare (default: 3)")
    parser.add_argument(
        "--require", metavar="PACKAGE", action="append", default=[], help="also install this, beside each release"
    )
    parser.add_argument("--out", metavar="DIR", help="the results folder (default: $OUT_DIR, else under runs/diff)")
    options.add_changes(parser)
    parser.set_defaults(
        rev=[], only=[], skip=[], resume=False, fail_on="any", check=[], fault=[], stop_at_first_fault=False
    )


def main(args: argparse.Namespace) -> int:
    if args.command[:1] != ["--"] or not args.command[1:]:
        raise UserError("jobrunner diff: the command to run goes after --, as in: -- python train.py")
    if args.steps is not None and args.steps < 1:
        raise UserError("jobrunner diff: --steps must be at least 1")
    sides = {name: _side(name, getattr(args, name)) for name in ("a", "b")}
    if args.require and not any(side.upstreams for side in sides.values()):
        raise UserError("jobrunner diff: --require needs a side that is a release; without one nothing is installed")
    args.out = args.out or os.environ.get("OUT_DIR") or str(Path("runs", "diff", _label(sides, args.command)))
    return write_and_run("diff", _job(sides, Path(args.out), args), Path(args.out), args)


def _side(name: str, words: list[str]) -> _Side:
    side = _Side()
    for word in words:
        if assignment := re.fullmatch(r"([A-Za-z_]\w*)=(?!=)(.*)", word, re.DOTALL):
            if variables.looks_secret(assignment[1]) and not re.fullmatch(r"[\d.]*", assignment[2]):
                raise UserError(f"--{name}: {assignment[1]} looks like a secret, and would be saved with the results")
            side.env[assignment[1]] = assignment[2]
        elif os.path.isfile(os.path.join(os.path.expanduser(word), "pyvenv.cfg")):
            if side.venv:
                raise UserError(f"--{name}: a side runs in one virtual environment, not in {side.venv} and {word}")
            side.venv = word
        else:
            try:
                side.upstreams.append(upstream.parse(word, Path.cwd()))
            except ValueError as error:
                raise UserError(f"--{name}: {error}. A side is {_SIDE.partition(';')[0]}") from None
    if side.venv and side.upstreams:
        raise UserError(f"--{name}: nothing is installed into your {side.venv}; give a release or an environment")
    return side


def _label(sides: dict[str, _Side], command: list[str]) -> str:
    """The digest keeps apart the comparisons whose names read alike."""

    def words(side: _Side) -> list[str]:
        named = [*(each.label[:12] for each in side.upstreams), *([Path(side.venv).name] if side.venv else [])]
        return [*named, *(f"{name}-{value}"[:24] for name, value in side.env.items())]

    readable = folder_name("-vs-".join(words(side)[0].lstrip(".") for side in sides.values()))
    return f"{readable}-{digests.of_value([repr(sides), command])[:6]}"


def _job(sides: dict[str, _Side], folder: Path, args: argparse.Namespace) -> dict[str, Any]:
    """Side b's release is the job's upstream, so that `--rev` and `bisect` move b, and a stays."""

    def spelled(pinned: Upstream) -> str:
        return from_job(pinned.location, folder) if pinned.kind == "local" else pinned.spec

    job: dict[str, Any] = {"name": "diff", "description": f"a: {shlex.join(args.a)}; b: {shlex.join(args.b)}"}
    settings: dict[str, Any] = {"run": shlex.join(args.command[1:]), "directory": from_job(".", folder)}
    installs = []
    for name, side in sides.items():
        settings[name] = {"env": side.env} if side.env else {}
        if side.venv:
            settings[name]["venv"] = from_job(side.venv, folder)
        if side.upstreams:
            first, *others = map(spelled, side.upstreams)
            given: dict[str, Any] = {}
            (given if name == "a" and sides["b"].upstreams else job)["upstream"] = first
            if requirements := [*others, *(requirement_from_job(need, folder) for need in args.require)]:
                given["requirements"] = requirements
            settings[name]["install"] = f"install_{name}"
            install = {"name": f"install_{name}", "uses": "install", "required": True}
            installs.append(install | ({"with": given} if given else {}))
    if args.steps:
        settings["steps"] = args.steps
    needs = {"needs": [install["name"] for install in installs]} if installs else {}
    return job | {"stages": [*installs, {"name": "diff", **needs, "with": settings}]}

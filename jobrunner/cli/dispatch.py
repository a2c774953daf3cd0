"""The `jobrunner` command. A command's module is imported only when it is the one asked for."""

import argparse
import gc
import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import NoReturn

from .. import __version__
from ..base.errors import UserError
from ..base.redact import Redactor
from ..report import terminal

COMMANDS = {
    "run": "run a job's stages",
    "check": "validate a job without running anything",
    "show": "print a run's summary, or one stage in full",
    "compare": "say what changed between runs, and whether it matters",
    "report": "write a run as HTML, Markdown, JUnit, JSON or an issue",
    "accept": "write a run's faults as known, so that only new or worse ones fail",
    "reproduce": "run a job again from its results folder, and say if it came out the same",
    "bisect": "find the first bad commit or release",
    "scan": "audit a library from its tests or a command, with no job file",
    "diff": "run a script in two ways, and name the module where the runs part",
    "submit": "run a job on Hugging Face Jobs, Docker, Slurm or SkyPilot",
    "status": "say where a submitted job stands",
    "logs": "print a submitted job's log",
    "fetch": "bring a submitted job's results home",
    "cancel": "stop a submitted job",
    "cache": "show the cache's size, or prune it",
    "init": "write a job file to start from",
    "schema": "print the JSON Schema of job files or of results",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{self.prog}: {message} (see `{self.prog} --help`)")


def _import_command(name: str) -> ModuleType:
    """What is imported lives to the end. Sparing it the garbage collector saves a tenth of a short run."""
    gc.disable()
    module = importlib.import_module(f"jobrunner.cli.commands.{name}")
    gc.freeze()
    gc.enable()
    return module


def _dispatch(argv: Sequence[str]) -> int:
    # No abbreviations: one that works today would break when an option is added.
    parser = _Parser(prog="jobrunner", description="Audit a published library from one YAML file.", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"jobrunner {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", title="commands")
    asked = argv[0] if argv and argv[0] in COMMANDS else None
    for name in [asked] if asked else COMMANDS:
        command = commands.add_parser(name, help=COMMANDS[name], description=COMMANDS[name], allow_abbrev=False)
        if asked:
            module = _import_command(name)
            module.configure(command)
            command.set_defaults(main=module.main)
    args = parser.parse_args(argv)
    if not argv:
        parser.print_help()
        return 2
    code: int = args.main(args)
    return code


def _prepare_streams() -> None:
    # A closed descriptor's number would go to the next file opened, and output with it.
    while (fd := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(fd, True)
    os.close(fd)
    for name in ("stdout", "stderr"):
        if (stream := getattr(sys, name)) is None:
            setattr(sys, name, io.StringIO())
        elif isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def main(argv: Sequence[str] | None = None) -> int:
    _prepare_streams()
    try:
        return _dispatch(sys.argv[1:] if argv is None else argv)
    except UserError as error:
        terminal.say(Redactor([os.environ]).text(str(error)), sys.stderr)
        return error.exit_code
    except KeyboardInterrupt:
        return 128 + signal.SIGINT

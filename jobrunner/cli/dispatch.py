"""The `jobrunner` command. A command's module is imported only when it is the one asked for."""

import argparse
import gc
import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from .. import __version__
from ..base.errors import UserError, suggest
from ..base.installation import require_stages
from ..base.redact import Redactor
from ..report import terminal

#: By task, in the order of the README.
TASKS = {
    "Audit a paper, or check your own kernel": {
        "init": "write a job file to start from",
        "check": "validate a job file without running it",
        "run": "run a job's stages",
    },
    "Scan a library": {
        "scan": "check the calls that tests or a script make to a library",
    },
    "Explain a change": {
        "diff": "run a script in two ways, and name the module that differs",
        "compare": "say what changed between runs, and whether it is a regression",
        "bisect": "find the first bad commit or release",
    },
    "Gate a pull request": {
        "accept": "mark a run's faults as known, so only new or worse ones fail",
    },
    "Run on a rented GPU": {
        "submit": "run a job on Hugging Face Jobs, Docker, Slurm or SkyPilot",
        "status": "say whether a submitted job is waiting, running or done",
        "logs": "print a submitted job's log",
        "fetch": "wait for a submitted job, and copy its results back",
        "cancel": "stop a submitted job, and copy back what it saved",
    },
    "Read and reproduce results": {
        "show": "print a run's summary, or one stage in full",
        "report": "write a run as HTML, Markdown, JUnit, JSON or an issue",
        "reproduce": "run a job again from its results, and say if they match",
    },
    "Other commands": {
        "cache": "show the cache's size, or prune it",
        "schema": "print the JSON Schema of job files or of results",
    },
}
COMMANDS = {name: summary for commands in TASKS.values() for name, summary in commands.items()}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{self.prog}: {message} (see `{self.prog} --help`)")


def _overview() -> str:
    paragraphs = ["Find out whether a PyTorch kernel, optimizer or model does what it says."]
    for task, commands in TASKS.items():
        paragraphs.append("\n".join([f"{task}:", *(f"  {name:11}{summary}" for name, summary in commands.items())]))
    return "\n\n".join(paragraphs)


def command_parser(name: str) -> argparse.ArgumentParser:
    # No abbreviations: one that works today would break when an option is added.
    parser = _Parser(prog=f"jobrunner {name}", description=COMMANDS[name], allow_abbrev=False)
    module = importlib.import_module(f"jobrunner.cli.commands.{name}")
    module.configure(parser)
    parser.set_defaults(main=module.main)
    return parser


def _without_a_command(argv: Sequence[str]) -> int:
    parser = _Parser(
        prog="jobrunner",
        usage="%(prog)s COMMAND [options]",
        description=_overview(),
        epilog="`jobrunner COMMAND --help` lists a command's options.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"jobrunner {__version__}")
    if argv and not argv[0].startswith("-"):
        parser.error(f"there is no command '{argv[0]}'; {suggest(argv[0], COMMANDS)}")
    parser.parse_args(argv)
    parser.print_help()
    return 2


def _dispatch(argv: Sequence[str]) -> int:
    if not argv or argv[0] not in COMMANDS:
        return _without_a_command(argv)
    # What is imported lives to the end. Sparing it the garbage collector saves a tenth of a short run.
    gc.disable()
    parser = command_parser(argv[0])
    gc.freeze()
    gc.enable()
    args = parser.parse_args(argv[1:])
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
        require_stages()
        return _dispatch(sys.argv[1:] if argv is None else argv)
    except UserError as error:
        terminal.say(Redactor([os.environ]).text(str(error)), sys.stderr)
        return error.exit_code
    except KeyboardInterrupt:
        return 128 + signal.SIGINT

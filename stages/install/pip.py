"""Running pip."""

import os
import shlex
import subprocess
import sys
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path

from jobrunner.api import Failed
from jobrunner.sources import git_command, pip_settings

from . import pip_errors, pip_main

_REDIRECTS = ("PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_PYTHON", *git_command.REDIRECTS)
_KEPT_LINES = 50_000
_LINES_TO_STDERR = 40


class PipFailed(Failed):
    def __init__(self, command: str, log: str) -> None:
        super().__init__(f"pip {command} failed: {pip_errors.cause(log)}")
        self.log = log


def run(python: Path, arguments: Sequence[str], variables: Mapping[str, str]) -> None:
    inherited = {name: value for name, value in os.environ.items() if name not in _REDIRECTS}
    env = {**inherited, **pip_settings.as_variables(), **variables, "PIP_USER": "0", "PIP_QUIET": "0"}
    env["PATH"] = os.pathsep.join([str(python.parent), env.get("PATH", os.defpath)])  # for a build's ninja or cmake
    command = [
        str(python),
        "-P",
        pip_main.__file__,
        "--disable-pip-version-check",
        "--no-input",
        "--no-color",
        *arguments,
    ]
    print(f"$ pip {shlex.join(arguments)}")
    lines: deque[str] = deque(maxlen=_KEPT_LINES)
    with subprocess.Popen(
        command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    ) as process:
        for line in process.stdout or ():
            print(line, end="")
            lines.append(line)
    if process.returncode:
        sys.stderr.writelines(list(lines)[-_LINES_TO_STDERR:])
        raise PipFailed(arguments[0], "".join(lines))

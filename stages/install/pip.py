"""Running pip, and saying in one sentence why it failed."""

import os
import re
import shlex
import subprocess
import sys
from collections import deque
from pathlib import Path

from jobrunner.api import Failed
from jobrunner.sources import pip_settings

from . import host

_REDIRECTS = ("PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_PYTHON")
_KEPT_LINES = 40


def run(python: Path, *arguments: str, **variables: str) -> None:
    """The user's own variables win over `variables`."""
    inherited = {name: value for name, value in os.environ.items() if name not in _REDIRECTS}
    env = {**variables, **inherited, **pip_settings.as_variables(), "PIP_USER": "0"}
    command = [str(python), "-P", "-m", "pip", "--disable-pip-version-check", "--no-input", *arguments]
    print(f"$ pip {shlex.join(arguments)}")
    last_lines: deque[str] = deque(maxlen=_KEPT_LINES)
    with subprocess.Popen(
        command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    ) as process:
        for line in process.stdout or ():
            print(line, end="")
            last_lines.append(line)
    if process.returncode:
        sys.stderr.writelines(last_lines)
        raise Failed(f"pip {arguments[0]} failed: {_cause(list(last_lines))}")


def _cause(lines: list[str]) -> str:
    text = "".join(lines).lower()
    for name in host.NEVER_REPLACED:
        if re.search(rf"\(constraint\) {name}[<>=]", text):
            return f"it needs another {name} than this machine's {host.version(name)}, which is never replaced"
    if "no space left" in text:
        return "no space left on the disk; free some, or set JOBRUNNER_CACHE"
    # An index that is down gives warnings with the word "error" in them, and pip goes on to the next.
    errors = [line for line in lines if "error" in line.lower() and not line.startswith("WARNING")]
    return (errors or lines or ["no output"])[0].strip()[:300]

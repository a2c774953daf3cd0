"""Running git."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

#: A hook sets these, and they would aim every command at the user's own repository.
REDIRECTS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")


def run(
    *arguments: str, folder: Path, stdin: str = "", variables: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    inherited = {name: value for name, value in os.environ.items() if name not in REDIRECTS}
    env = {**inherited, **(variables or {}), "GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"}
    return subprocess.run(
        ["git", *arguments], cwd=folder, env=env, input=stdin, capture_output=True, text=True, errors="surrogateescape"
    )

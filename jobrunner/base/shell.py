"""Running a user's command."""

import shutil


def bash(script: str) -> list[str]:
    """It ends at the first command that fails, also inside a pipe."""
    return [shutil.which("bash") or "bash", "-eo", "pipefail", "-c", script]

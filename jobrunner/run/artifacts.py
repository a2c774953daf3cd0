"""Making a stage's artifacts fit to keep. Standard library only: the supervisor does it if the runner is killed."""

import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path

from ..base.redact import Redactor


def clean(folder: Path, redactor: Redactor) -> list[Path]:
    """Leaves plain files without secrets, as the results folder may be a bucket. Returns the files."""
    _unlock(folder)
    found = []
    for parent, folders, files in os.walk(folder):
        kept_folders = []
        for name in (*folders, *files):
            with suppress(OSError):
                path = _renamed(Path(parent, name), redactor)
                _make_plain(path)
                _unlock(path)
                if path.is_dir():
                    kept_folders.append(path.name)
                elif path.is_file():
                    found.append(path)
                    redactor.scrub(path)
        folders[:] = kept_folders
    return found


def _renamed(path: Path, redactor: Redactor) -> Path:
    masked = os.fsdecode(redactor.data(os.fsencode(path.name)))
    if masked == path.name:
        return path
    while os.path.lexists(path.with_name(masked)):
        masked = f"_{masked}"
    return path.rename(path.with_name(masked))


def _make_plain(path: Path) -> None:
    """A link to a file becomes a copy. Other links, pipes and sockets go."""
    if path.is_symlink() or not (path.is_file() or path.is_dir()):
        target = path.resolve() if path.is_file() else None
        path.unlink()
        if target:
            shutil.copyfile(target, path)


def _unlock(path: Path) -> None:
    """A copy of a read-only tree could not be scrubbed."""
    with suppress(OSError):
        mode = path.stat().st_mode
        needed = stat.S_IRWXU if stat.S_ISDIR(mode) else stat.S_IRUSR
        if mode & needed != needed:
            path.chmod(mode | needed)

"""Signing the files and listings that a stage read, and checking those signatures later.

A signature is "digest stamp". The digest is of content, and holds on any machine. The stamp is of sizes and
times: it holds only where it was made, and there it saves reading the file.
"""

import glob
import hashlib
import os
import stat
from pathlib import Path

from ...base import digests
from ...records.inputs import Inputs
from . import paths

#: Ends the key of a listing of every file that pytest would collect or obey.
TESTS = "**/test_*.py"
#: The signature of a file that was edited while the stage ran. Nothing matches it.
EDITED = "edited -"
WHOLLY_READ_BYTES = 16 << 20
_SAMPLES, _SAMPLE_BYTES = 8, 32 << 10
_SAMPLED, _NONE = "~", "-"
_PYTEST_SETTINGS = ("pytest.ini", "pytest.toml", "pyproject.toml", "setup.cfg", "tox.ini")


def place(job_folder: str) -> str:
    """The same only on this machine and in this folder."""
    return digests.of_value([os.uname().nodename, job_folder])[:8]


def of_file(path: str, *, sampled: bool = False) -> str | None:
    """None unless it is a regular file that can be read."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            return None
        sampled = sampled or status.st_size > WHOLLY_READ_BYTES
        return f"{_digest(path, status.st_size, sampled)} {_stamp(status)}"
    except OSError:
        return None


def of_package(module: str) -> str | None:
    """One module stands for an installed package: installing another version rewrites all of them."""
    try:
        return f"{_NONE} {_stamp(os.stat(module), with_ctime=False)}"
    except OSError:
        return None


def of_listing(job_folder: str, pattern: str, *, with_stamps: bool = False) -> str:
    """Of the names that match. `with_stamps` is for files that are too many to sign one by one."""
    names = _matching(job_folder, pattern)
    if not with_stamps:
        return f"{_short(names)} {_NONE}"
    stamps = [of_package(os.path.join(job_folder, name)) for name in names]
    return f"{_short(names)} {_short(stamps)}"


def has_stamp(signature: str) -> bool:
    return not signature.endswith(f" {_NONE}")


class Checker:
    """Remembers its answers, as stages share their inputs. So it is for one moment only."""

    def __init__(self, job_folder: str) -> None:
        self._folder, self._place = job_folder, place(job_folder)
        self._answers: dict[tuple[str, str, bool], bool] = {}

    def first_change(self, inputs: Inputs) -> str | None:
        """The name of an input that is no longer as the stage saw it."""
        has_moved = inputs.place != self._place
        for signed, is_same in ((inputs.files, self._is_same_file), (inputs.listings, self._is_same_listing)):
            for name, signature in signed.items():
                question = (name, signature, has_moved)
                if question not in self._answers:
                    self._answers[question] = is_same(*question)
                if not self._answers[question] and not self._was_cleared_away(name, inputs):
                    return name
        return None

    def _was_cleared_away(self, name: str, inputs: Inputs) -> bool:
        return name in inputs.intermediate and not os.path.lexists(os.path.join(self._folder, name))

    def _is_same_file(self, name: str, signature: str, has_moved: bool) -> bool:
        path, (digest, _, stamp) = os.path.normpath(os.path.join(self._folder, name)), signature.partition(" ")
        if signature == EDITED:
            return False
        if digest == _NONE:
            return has_moved or of_package(path) == signature
        is_sampled = digest.startswith(_SAMPLED)
        try:
            status = os.stat(path)
            if not has_moved and _stamp(status) == stamp:
                return True
            if (is_sampled and not has_moved) or not stat.S_ISREG(status.st_mode):
                return False
            return _digest(path, status.st_size, is_sampled) == digest
        except OSError:
            # Data, and whatever lies outside the job's folder, need not have come along to another machine.
            return has_moved and (not paths.is_code(name) or name.startswith(("/", "../")))

    def _is_same_listing(self, pattern: str, signature: str, has_moved: bool) -> bool:
        if not has_moved:
            return of_listing(self._folder, pattern, with_stamps=has_stamp(signature)) == signature
        names = _matching(self._folder, pattern)
        return not names or _short(names) == signature.partition(" ")[0]


def _matching(job_folder: str, pattern: str) -> list[str]:
    if not pattern.endswith(TESTS):
        names = glob.glob(pattern, root_dir=job_folder)
        return sorted(name for name in names if not digests.is_litter(os.path.basename(name)))
    root = os.path.normpath(os.path.join(job_folder, pattern.removesuffix(TESTS)))
    return sorted(
        os.path.relpath(entry.path, root)
        for _, entries in paths.walk(root)
        for entry in entries
        if paths.is_test(entry.name) or entry.name in _PYTEST_SETTINGS
    )


def _digest(path: str, size: int, sampled: bool) -> str:
    if not sampled:
        return digests.of_file(Path(path))[:16]
    digest = hashlib.sha256(str(size).encode())
    with open(path, "rb") as file:
        for sample in range(_SAMPLES):
            file.seek(max(0, size - _SAMPLE_BYTES) * sample // (_SAMPLES - 1))
            digest.update(file.read(_SAMPLE_BYTES))
    return _SAMPLED + digest.hexdigest()[:16]


def _stamp(status: os.stat_result, *, with_ctime: bool = True) -> str:
    """The ctime moves even when a tool puts the mtime back, but also when the file gains a hard link."""
    return _short([status.st_size, status.st_mtime_ns, status.st_ctime_ns if with_ctime else 0])


def _short(value: object) -> str:
    return digests.of_value(value)[:12]

"""Signing the files and listings that a stage read, and checking those signatures later.

A signature is "digest stamp". The digest is of content, and holds on any machine. The stamp is of sizes and
times: it holds only where it was made, and there it saves reading the file.
"""

import glob
import hashlib
import os
import stat
from functools import cache
from pathlib import Path

from ...base import digests
from ...records.inputs import AND, Inputs
from . import absent, groups, paths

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


def content_digest(path: str, *, sampled: bool) -> str:
    """For other machines to check: of a whole file or folder, or of samples of a file. Raises OSError."""
    return _digest(path, os.path.getsize(path), sampled) if sampled else digests.of_local(Path(path))


def has_content(path: str, digest: str) -> bool:
    try:
        return content_digest(path, sampled=digest.startswith(_SAMPLED)) == digest
    except OSError:
        return False


def of_listing(job_folder: str, pattern: str) -> str:
    """Of the names that match."""
    return f"{_short(matching(job_folder, pattern))} {_NONE}"


def absolute(job_folder: str, name: str) -> str:
    return os.path.normpath(os.path.join(job_folder, name))


class Checker:
    """Remembers its answers, as stages share their inputs. So it is for one moment only."""

    def __init__(self, job_folder: str) -> None:
        self._folder, self._place = job_folder, place(job_folder)
        self._signer = groups.Signer()
        self._answers: dict[tuple[object, ...], bool] = {}

    def has_moved(self, inputs: Inputs) -> bool:
        return inputs.place != self._place

    def first_change(self, inputs: Inputs) -> str | None:
        """The name of an input that is no longer as the stage saw it."""
        has_moved = self.has_moved(inputs)
        parts = [
            (inputs.files, self._is_same_file),
            (inputs.listings, self._is_same_listing),
            (inputs.groups, self._is_same_group),
        ]
        for signed, is_same in parts:
            for name, signature in signed.items():
                if EDITED in signature:
                    return name
                if has_moved and self._belongs_to_the_machine(name):
                    continue
                question = (is_same, name, signature, has_moved)
                if question not in self._answers:
                    self._answers[question] = is_same(name, signature, has_moved)
                if not self._answers[question] and not self._was_cleared_away(name, inputs):
                    return name
        for folder, signature in inputs.absent.items():
            if has_moved and _is_outside(folder):
                continue
            if arrived := absent.first_arrival(absolute(self._folder, folder), signature):
                return os.path.normpath(f"{folder}/{arrived}")
        return None

    def _belongs_to_the_machine(self, name: str) -> bool:
        path = absolute(self._folder, name)
        return bool(paths.foreign_root(path, self._folder)) or (name.startswith("/") and paths.is_system(path))

    def _was_cleared_away(self, name: str, inputs: Inputs) -> bool:
        if name not in inputs.intermediate:
            return False
        path = absolute(self._folder, name)
        return self._signer.is_empty(path) if name in inputs.groups else not os.path.lexists(path)

    def _is_same_file(self, name: str, signature: str, has_moved: bool) -> bool:
        path, (digest, _, stamp) = absolute(self._folder, name), signature.partition(" ")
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
            return has_moved and (not paths.is_code(name) or _is_outside(name))

    def _is_same_listing(self, pattern: str, signature: str, has_moved: bool) -> bool:
        return of_listing(self._folder, pattern) == signature or (has_moved and not matching(self._folder, pattern))

    def _is_same_group(self, name: str, signature: str, has_moved: bool) -> bool:
        group = absolute(self._folder, name)
        if has_moved and self._signer.is_empty(group):
            return True
        return all(self._signer.is_same(group, each, with_times=not has_moved) for each in signature.split(AND))


def _is_outside(name: str) -> bool:
    return name == ".." or name.startswith(("/", "../"))


def matching(job_folder: str, pattern: str) -> list[str]:
    if not pattern.endswith(TESTS):
        names = glob.glob(pattern, root_dir=job_folder, recursive=True)
        start = paths.folder_of_pattern(pattern)

        @cache
        def is_left_by_tools(name: str) -> bool:
            """Litter, results and environments, where a wildcard has found them."""
            if len(name) <= len(start):
                return False
            folder, _, last = name.rpartition("/")
            may_be_folder = "." not in last[1:]
            is_generated = may_be_folder and paths.is_generated(absolute(job_folder, name))
            return digests.is_litter(last) or is_generated or is_left_by_tools(folder)

        return sorted(name for name in names if not is_left_by_tools(name))
    root = absolute(job_folder, pattern.removesuffix(TESTS))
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


def _stamp(status: os.stat_result) -> str:
    """The ctime moves even when a tool puts the mtime back."""
    return _short([status.st_size, status.st_mtime_ns, status.st_ctime_ns])


def _short(value: object) -> str:
    return digests.of_value(value)[:12]

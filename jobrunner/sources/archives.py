"""Unpacking an archive that nobody has vouched for, keeping exec bits and links."""

import lzma
import os
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from ..api import Failed
from ..base import limits

_DAMAGED = (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError, KeyError, RuntimeError)


@dataclass(frozen=True)
class _Member:
    name: str
    size: int
    mode: int
    open: Callable[[], Any]
    link: str | None = None


def _members(archive: Path) -> Iterator[_Member]:
    if archive.suffix in (".zip", ".whl"):
        with zipfile.ZipFile(archive) as zipped:
            for entry in zipped.infolist():
                mode = stat.S_IFDIR if entry.is_dir() else entry.external_attr >> 16
                link = os.fsdecode(zipped.open(entry).read(4096)) if stat.S_ISLNK(mode) else None
                yield _Member(entry.filename, entry.file_size, mode, partial(zipped.open, entry), link)
        return
    with tarfile.open(archive) as tarred:
        for item in tarred:
            if item.isdev():
                raise Failed(f"{archive.name}: '{item.name}' is a device or a pipe")
            size = tarred.getmember(item.linkname).size if item.islnk() else item.size
            mode = stat.S_IFDIR if item.isdir() else item.mode & 0o777
            link = item.linkname if item.issym() else None
            yield _Member(item.name, size, mode, partial(tarred.extractfile, item), link)


def commit_of(archive: Path) -> str | None:
    """The commit that `git archive` notes in a tar file."""
    try:
        with tarfile.open(archive) as tarred:
            return tarred.pax_headers.get("comment")
    except _DAMAGED:
        return None


def extract(archive: Path, target: Path) -> None:
    """`target` becomes the archive's content, or that of its only folder. A wheel is kept as it is."""
    staging = target.with_name(f"{target.name}.unpacking")
    staging.mkdir()
    try:
        links = _write_files(archive, staging)
        # Links come last, so that nothing is ever written through one.
        for path, link in links:
            if not path.parent.resolve().is_relative_to(staging.resolve()):
                raise Failed(f"{archive.name}: '{path.relative_to(staging)}' would leave the archive's folder")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(link)
        entries = [entry for entry in staging.iterdir() if entry.name != "__MACOSX"]
        is_wrapped = len(entries) == 1 and entries[0].is_dir() and not entries[0].is_symlink()
        root = entries[0] if is_wrapped and archive.suffix != ".whl" else staging
        for path, link in links:
            if os.path.isabs(link) or not Path(os.path.realpath(path)).is_relative_to(root.resolve()):
                raise Failed(f"{archive.name}: the link '{path.relative_to(staging)}' leaves the archive's folder")
        root.rename(target)
    except (*_DAMAGED, FileExistsError, NotADirectoryError, IsADirectoryError) as error:
        raise Failed(f"{archive.name} is damaged or not an archive: {' '.join(str(error).split())[:200]}") from None
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _write_files(archive: Path, staging: Path) -> list[tuple[Path, str]]:
    links, total = [], 0
    for count, member in enumerate(_members(archive), 1):
        name = PurePosixPath(member.name)
        if name.is_absolute() or ".." in name.parts:
            raise Failed(f"{archive.name}: '{member.name}' would leave the archive's folder")
        total += member.size  # neither library reads past a member's stated size
        if total > limits.ARCHIVE_BYTES or count > limits.ARCHIVE_MEMBERS:
            limit = f"{limits.ARCHIVE_BYTES >> 30} GiB or {limits.ARCHIVE_MEMBERS:,} files"
            raise Failed(f"{archive.name} unpacks to more than the limit of {limit}")
        path = staging / name
        if member.link is not None:
            links.append((path, member.link))
        elif stat.S_ISDIR(member.mode):
            path.mkdir(parents=True, exist_ok=True)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            with member.open() as source, path.open("wb") as file:
                shutil.copyfileobj(source, file)
            path.chmod(0o755 if member.mode & 0o100 else 0o644)
    return links

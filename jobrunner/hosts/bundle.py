"""The one file that a container is given: this installation, the job, what it names, and earlier results."""

import glob
import importlib
import importlib.metadata
import os
import stat
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.requirements import Requirement

from ..base.redact import Redactor
from ..base.text import count, size
from ..job import loader, scripts
from ..job.loader import Audit, Step
from ..job.writing import with_texts
from ..records import reading
from ..records.results import Results
from ..sdk.params import Mentions
from ..sources import history
from ..sources.history import History
from ..sources.upstream import Upstream
from . import order
from .backends.base import call
from .packing import Packing
from .remote.container import EARLIER, FILES

_PACKAGES = ("jobrunner", "jobrunner.stages", "jobrunner.jobs")


def _entry(path: Path) -> str:
    """Files keep their places relative to each other, so that `../sibling.py` still works."""
    return f"{FILES}{path.as_posix()}".rstrip("/")


def _real(path: Path) -> Path:
    """Without links on the way, but under its own name: a cached download's target has no suffix."""
    return path.resolve() if path.is_dir() or path.suffix == ".py" else path.parent.resolve() / path.name


def _matches(path: Path, folder: Path) -> list[Path]:
    """Brackets in the name of the job's folder are not a pattern."""
    pattern = path.relative_to(folder) if path.is_relative_to(folder) else path
    return [path] if path.exists() else [folder / name for name in glob.glob(str(pattern), root_dir=folder)]


def requirements() -> str:
    """Without torch: the image's is the one to audit on, and pip must not replace it."""
    declared = importlib.metadata.requires("audit-jobrunner") or []
    return "".join(f"{line}\n" for line in declared if "extra ==" not in line and Requirement(line).name != "torch")


class Bundle:
    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.packing = Packing()
        self.absent: set[Path] = set()
        for package in _PACKAGES:
            folder = Path(importlib.import_module(package).__path__[0])
            self.packing.add_folder(package.replace(".", "/"), folder, ignoring=False)
        self.packing.add("__main__.py", Path(__file__).parent / "remote/boot.py")
        self.packing.left_out.clear()
        self._installation = set(self.packing.entries)

    def _add(self, path: Path) -> None:
        if path.is_dir():
            self.packing.add_folder(_entry(path), path)
        else:
            self.packing.add(_entry(path), path)

    def add_job(self, audit: Audit, redactor: Redactor) -> Audit:
        """Returns the audit with every sent path relative to the job's folder, and so the same in every container."""
        folder = audit.folder.resolve()
        # The order stands in for the job file, whose secrets then travel as secrets only.
        content = audit.path.read_bytes() if audit.path.is_file() else b""
        if redactor.data(content) != content:
            self.packing.withheld |= {folder / audit.path.name, audit.path.resolve()}
        self._add(folder.parent if audit.path in loader.shipped_jobs().values() else folder)
        steps = tuple(self._add_step(step, audit.folder, folder) for step in audit.steps)
        known_file = audit.known_file and _real(audit.known_file)
        if known_file:
            self._add(known_file)
        return replace(audit, path=folder / audit.path.name, steps=steps, known_file=known_file)

    def _add_step(self, step: Step, given: Path, folder: Path) -> Step:
        named = scripts.of_step(step, given)
        for path in {*map(_real, named), *scripts.with_local_imports(step.mentions.code | named)}:
            self._add(path)
        sent = {path: _real(path) for path in step.mentions.code}
        for path in step.mentions.files | step.mentions.working_folders:
            matches = _matches(path, given)
            for match in matches:
                self._add(_real(match))
            if matches:
                sent[path] = _real(path)
            else:
                self.absent.add(path)

        def relative(text: str) -> str:
            if text and given / text in sent:
                return os.path.relpath(sent[given / text], folder)
            file, _, name = text.rpartition(":")
            return f"{relative(file)}:{name}" if file.endswith(".py") else text

        code = {sent[path] for path in step.mentions.code}
        files = {sent[path] for path in step.mentions.files if path in sent}
        working_folders = {sent[path] for path in step.mentions.working_folders if path in sent}
        return replace(
            step,
            uses=step.uses and relative(step.uses),
            params=with_texts(step.params, relative),
            mentions=Mentions(folder, code, files, step.mentions.remote, working_folders),
        )

    def add_upstream(self, upstream: Upstream) -> Upstream:
        if upstream.kind == "git" and upstream.location.startswith("file://"):
            # A stock image has no git, and the repository's history is not the host's business.
            archive, repository = self.scratch / f"{upstream.pin}.tar", unquote(urlsplit(upstream.location).path)
            call(["git", "archive", "--prefix=source/", f"--output={archive}", upstream.pin], cwd=Path(repository))
            if archival := self._archival(History(Path(repository), upstream.pin), upstream.subdirectory):
                with tarfile.open(archive, "a") as tarred:
                    tarred.add(archival, f"source/{history.ARCHIVAL}")
            self.packing.add(_entry(Path("/", archive.name)), archive)
            return replace(upstream, kind="local", location=f"/{archive.name}", pin="")
        if upstream.kind != "local":
            return upstream
        path = _real(Path(upstream.location))
        self._add(path)
        if archival := self._archival(History(path), ""):
            self.packing.add(_entry(path / history.ARCHIVAL), archival)
        return replace(upstream, location=str(path))

    def _archival(self, source: History, subdirectory: str) -> Path | None:
        """A file from which a project that takes its version from git can take it without its history."""
        text = history.may_be_needed_by(source.folder / subdirectory) and source.archival()
        if not text:
            return None
        path = Path(tempfile.mkdtemp(dir=self.scratch), history.ARCHIVAL)
        path.write_text(text)
        return path

    def add_earlier(self, index: int, folder: Path, results: Results, resume: bool) -> None:
        """results.json, and the files of attempts that the next run continues or has to recover."""
        self.packing.add(f"{EARLIER}/{index}/{reading.FILE_NAME}", folder / reading.FILE_NAME)
        for name, record in results.stages.items():
            attempt = f"stages/{name}/{record.attempt}"
            is_wanted = record.status == "running" or (resume and record.can_be_continued)
            if is_wanted and (folder / attempt).is_dir():
                self.packing.add_folder(f"{EARLIER}/{index}/{attempt}", folder / attempt, ignoring=False)

    def listing(self, most: int | None) -> Iterator[str]:
        """`most` is how many lines of each kind to show, or None for all."""
        packing = self.packing
        yield f"Sending {count(len(packing.entries), 'file')}, {size(packing.total)}:"
        names = [name for name in packing.entries if name not in self._installation]
        yield f"  this installation of jobrunner ({count(len(self._installation), 'file')})"
        yield from _first([f"  {packing.entries[name]} ({size(packing.sizes[name])})" for name in names], most)
        sent = set(packing.entries.values())
        left_out = [f"  left out: {path} ({why})" for path, why in packing.left_out.items() if path not in sent]
        yield from _first(left_out, most)
        yield from (f"  not on this machine, so expected on the host: {path}" for path in sorted(self.absent))

    def write(self, path: Path, order_text: str) -> None:
        entries = self.packing.entries
        folders = {parent.as_posix() for name in entries for parent in Path(name).parents}
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive:
            archive.writestr(order.FILE_NAME, order_text)
            archive.writestr("requirements.txt", requirements())
            for name, source in entries.items():
                if name not in self.packing.links:
                    archive.write(source, name)
                elif name not in folders:
                    link = zipfile.ZipInfo(name)
                    link.external_attr = (stat.S_IFLNK | 0o777) << 16
                    archive.writestr(link, os.readlink(source))
        path.chmod(0o644)


def _first(lines: Sequence[str], most: int | None) -> list[str]:
    if most is None or len(lines) <= most:
        return list(lines)
    return [*lines[:most], f"  … and {len(lines) - most:,} more, which --dry-run lists"]

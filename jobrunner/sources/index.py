"""Releases on the package index, found and downloaded by pip's own code, with the settings of `pip install`.

pip's command line will not do: it builds an sdist's metadata just to download it, which is slow and can fail.
Only this module and stages/install/pip_main.py use pip's internals.
"""

import inspect
import shutil
from functools import cached_property
from pathlib import Path
from typing import Any

from packaging.specifiers import InvalidSpecifier, Specifier
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from ..api import Failed
from ..base.text import one_line
from . import web

_LISTED_RELEASES = 5


class Unavailable(Failed):
    """The index lists a file, and does not hand it out."""


class Project:
    """The files of one project that suit this machine. The index is asked when one is first needed."""

    def __init__(self, name: str) -> None:
        self.name = canonicalize_name(name)

    @cached_property
    def _pip(self) -> "_Pip":
        return _Pip(self.name)

    def releases(self) -> list[Version]:
        """Oldest first, without yanked ones."""
        return sorted({version for version, file in self._pip.files if not file.link.is_yanked})

    def save_wheel(self, version: str, folder: Path) -> None:
        """The wheel that pip would install. Nothing is saved if pip would build the sdist instead."""
        best = self._pip.best(self._files_of(version))
        if best.link.is_wheel:
            self._pip.save(best.link, folder)
        elif not self._pip.may_build:
            raise Failed(f"{self.name}=={version} has no wheel for this machine, and pip is set to `only-binary`")

    def save_sdist(self, version: str, folder: Path) -> None:
        """Nothing is saved if the release has none."""
        if sdists := [file for file in self._files_of(version) if not file.link.is_wheel]:
            self._pip.save(self._pip.best(sdists).link, folder)

    def wheel_hashes(self, version: str) -> list[str]:
        """Each sha256 that the index lists for this release's wheels, whichever machine they are for."""
        wheels = (link for link in self._pip.links if link.is_wheel and link.hash_name == "sha256")
        return sorted({link.hash for link in wheels if link.filename.split("-")[1:2] == [version]})

    def _files_of(self, wanted: str) -> list[Any]:
        try:
            specifier = Specifier(f"=={wanted}")
        except InvalidSpecifier:
            raise Failed(f"'{wanted}' is not a version") from None
        files = [file for version, file in self._pip.files if specifier.contains(version, prereleases=True)]
        if files:
            return files
        if newest := self.releases()[-_LISTED_RELEASES:]:
            hint = f"its newest releases are {', '.join(map(str, newest))}"
        else:
            hint = self.where_pip_looked()
        raise Failed(f"the package index has no {self.name}=={wanted} for this machine and Python; {hint}")

    def where_pip_looked(self) -> str:
        places = [*self._pip.finder.index_urls, *self._pip.finder.find_links]
        listed = web.without_credentials(", ".join(places)) or "no place, as it is set to `no-index`"
        return f"pip found nothing of that name in {listed}; check the name, the network and the index's credentials"


def releases(name: str) -> list[str]:
    """Those that pip could install here, oldest first, without yanked ones."""
    project = Project(name)
    if not project.releases():
        raise Failed(f"the package index has no releases of {name}; {project.where_pip_looked()}")
    return list(map(str, project.releases()))


class _Pip:
    """`files` pairs each of pip's candidates with its version. `links` also has the files for other machines."""

    def __init__(self, name: str) -> None:
        from pip._internal.commands import create_command

        self.name = name
        command: Any = create_command("install")
        try:
            self.options, _ = command.parse_args(["--no-input"])
            self.session = command._build_session(self.options)
            self.finder = command._build_package_finder(
                self.options, self.session, ignore_requires_python=self.options.ignore_requires_python
            )
            formats = self.finder.format_control
            self.may_build = "source" in formats.get_allowed_formats(name)
            if not self.may_build:  # the sdist is still wanted, for its tests
                formats.only_binary.clear()
                formats.no_binary.clear()
            self.links = self._watch_links()
            candidates = self.finder.find_all_candidates(name)
        except SystemExit:
            raise Failed("pip's settings are not valid; `pip config debug` shows where they are") from None
        except Exception as error:  # pip raises its own errors, its HTTP library's and OSError
            raise Failed(f"pip cannot list the releases of {name}: {_described(error)}") from None
        self.files = []
        for candidate in candidates:
            try:
                self.files.append((Version(str(candidate.version)), candidate))
            except InvalidVersion:
                continue  # older pips accept any text as a version

    def _watch_links(self) -> list[Any]:
        links, evaluator = [], self.finder.make_link_evaluator(self.name)
        evaluate = evaluator.evaluate_link

        def watched(link: Any) -> Any:
            if canonicalize_name(link.filename.partition("-")[0]) == self.name:
                links.append(link)
            return evaluate(link)

        evaluator.evaluate_link = watched
        self.finder.make_link_evaluator = lambda _: evaluator
        return links

    def best(self, files: list[Any]) -> Any:
        if not self.may_build:
            files = [file for file in files if file.link.is_wheel] or files
        return self.finder.make_candidate_evaluator(self.name).sort_best_candidate(files)

    def save(self, link: Any, folder: Path) -> None:
        from pip._internal.exceptions import HashMismatch
        from pip._internal.utils.hashes import Hashes

        target = folder / link.filename
        try:
            if link.is_file:
                shutil.copyfile(link.file_path, target)
            else:
                saved, _ = self._downloader()(link, str(folder))
                Path(saved).rename(target)  # a server may suggest another name
        except Exception as error:
            raise Unavailable(f"cannot download {link.filename}: {_described(error)}") from None
        if link.hash:
            try:
                Hashes({link.hash_name: [link.hash]}).check_against_path(str(target))
            except HashMismatch:
                raise Failed(f"{link.filename} does not have the {link.hash_name} that the index lists") from None

    def _downloader(self) -> Any:
        from pip._internal.network.download import Downloader

        arguments: dict[str, Any] = {"progress_bar": "off"}
        if "resume_retries" in inspect.signature(Downloader).parameters:  # pip 25 only
            arguments["resume_retries"] = self.options.resume_retries
        return Downloader(self.session, **arguments)


def _described(error: Exception) -> str:
    # pip's newer errors keep their sentence in `message`.
    return one_line(web.without_credentials(str(getattr(error, "message", error))))

"""Building the wheel of the upstream, or of a local requirement, against the machine's own torch."""

import os
import shlex
import shutil
import tempfile
import tomllib
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from jobrunner.api import Failed
from jobrunner.sources.history import History

from . import host, pip_errors
from .environment import Environment
from .pip import PipFailed

#: The start of the version that setuptools-scm is given where it could find none.
UNKNOWN_VERSION = "0.0.0+g"


class Builder:
    """Each build has an environment of its own, so that its tools stay out of the one that is audited."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        #: pip's reports of installing build requirements.
        self.reports: list[dict[str, Any]] = []
        #: The digest of each history that a version may have come from, by its location.
        self.histories: dict[str, str] = {}

    def upstream(self, source: Path, history: History | None, commit: str | None) -> Path:
        """Built from a copy, as a build litters its tree."""
        if not _is_project(source):
            raise Failed("the upstream has neither a pyproject.toml nor a setup.py; is it in a `#subdirectory=`?")
        # A subdirectory may build from its siblings.
        tree = source.with_name("repository") if source.is_symlink() else source
        subdirectory = source.resolve().relative_to(tree.resolve())
        with tempfile.TemporaryDirectory(dir=self._folder) as scratch:
            target = Path(scratch, "upstream")
            if history and history.head():
                project = history.copy_with_history(tree, target) / subdirectory
            else:
                project = shutil.copytree(tree, target, symlinks=True) / subdirectory
            variables = {"GIT_CEILING_DIRECTORIES": scratch}  # the cache may lie in some other repository
            try:
                return self._build(project, "the upstream", history, variables)
            except PipFailed as failure:
                if not pip_errors.found_no_version(failure.log):
                    raise
            variables["SETUPTOOLS_SCM_PRETEND_VERSION"] = f"{UNKNOWN_VERSION}{(commit or 'local')[:12]}"
            return self._build(project, "the upstream", history, variables)

    def requirement(self, project: Path) -> Path:
        """Built in place, since it may build from its siblings.

        setuptools gets a build folder of its own, or it would pack what an earlier build left in the project's.
        """
        if not _is_project(project):
            raise Failed(f"the requirement {project} has neither a pyproject.toml nor a setup.py")
        with tempfile.TemporaryDirectory(dir=self._folder) as scratch:
            settings = Path(scratch, "setup.cfg")
            escaped = scratch.replace("%", "%%")
            settings.write_text(f"[build]\nbuild_base = {escaped}\n[egg_info]\negg_base = {escaped}\n")
            variables = {"DIST_EXTRA_CONFIG": os.environ.get("DIST_EXTRA_CONFIG", str(settings))}
            return self._build(project, str(project), History(project), variables)

    def _build(self, project: Path, title: str, history: History | None, variables: dict[str, str]) -> Path:
        needs = _build_requirements(project, title)
        before = {history.location: history.digest()} if history else {}
        with tempfile.TemporaryDirectory(dir=self._folder) as scratch:
            tools = Environment(Path(scratch))
            tools.create()
            # An isolated build would download a second torch.
            may_isolate = not any(canonicalize_name(need.name) in host.shared_names() for need in needs)
            folder = Path(tempfile.mkdtemp(prefix="wheel-", dir=self._folder))
            git_ran = _watch_git(tools)
            wheel = tools.build_wheel(project, folder, variables, may_isolate)
            # Only then, or each commit would outdate the results of a project whose version is written out.
            if git_ran.exists() or UNKNOWN_VERSION in wheel.name:
                self.histories |= before
        self.reports += tools.reports
        return wheel


def _watch_git(tools: Environment) -> Path:
    """A file that appears once a build runs git. GIT_TRACE would not do: setuptools-scm clears git's variables."""
    marker = tools.folder / "git-ran"
    if real := shutil.which("git"):
        shim = tools.python.with_name("git")
        shim.write_text(f'#!/bin/sh\n: > {shlex.quote(str(marker))}\nexec {shlex.quote(real)} "$@"\n')
        shim.chmod(0o755)
    return marker


def _is_project(folder: Path) -> bool:
    return (folder / "pyproject.toml").exists() or (folder / "setup.py").exists()


def _build_requirements(project: Path, title: str) -> list[Requirement]:
    path = project / "pyproject.toml"
    try:
        described = tomllib.loads(path.read_text(encoding="utf-8")) if path.exists() else {}
        return [Requirement(need) for need in described.get("build-system", {}).get("requires", ["setuptools"])]
    except (tomllib.TOMLDecodeError, UnicodeError, InvalidRequirement) as error:
        raise Failed(f"the pyproject.toml of {title} is not valid: {error}") from None

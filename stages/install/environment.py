"""A venv that sees the host's packages behind its own, so that torch is shared and the host never changes."""

import json
import shlex
import shutil
import sys
import sysconfig
import tempfile
import tomllib
import venv
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from jobrunner.api import Failed

from . import host, pip

# Left alone, these commands would run in the host's Python, without the upstream.
_SHIMS = {"pip": "pip", "pip3": "pip", "pytest": "pytest", "torchrun": "torch.distributed.run"}


class Environment:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.source = folder / "source"
        self.python = folder / "venv/bin/python"
        prefixes = dict.fromkeys(("base", "platbase"), str(folder / "venv"))
        self.packages = Path(sysconfig.get_path("purelib", "venv", prefixes))
        #: pip's report of each install that chose its own files.
        self.reports: list[dict[str, Any]] = []
        self._constraints = folder / "constraints.txt"

    def create(self) -> None:
        venv.create(self.folder / "venv", symlinks=True)
        # --system-site-packages would see the base interpreter's packages, not those of a host that is a venv.
        hosts = host.package_folders()
        (self.packages / "zz_host.pth").write_text(f"import site; list(map(site.addsitedir, {hosts!a}))\n")
        host_settings = Path(sys.prefix, "pip.conf")
        if host_settings.exists():
            (self.folder / "venv/pip.conf").symlink_to(host_settings)
        for command, module in _SHIMS.items():
            shim = self.python.with_name(command)
            shim.write_text(f'#!/bin/sh\nexec {shlex.quote(str(self.python))} -P -m {module} "$@"\n')
            shim.chmod(0o755)
        pins = [f"{name}=={host.version(name)}\n" for name in host.NEVER_REPLACED if host.version(name)]
        self._constraints.write_text("".join(pins))

    def build_upstream(self, commit: str | None) -> Path:
        """Its wheel, built from a copy, as a build litters its tree."""
        if not _is_project(self.source):
            raise Failed("the upstream has neither a pyproject.toml nor a setup.py; is it in a `#subdirectory=`?")
        copy = self.folder / "build"
        if self.source.is_symlink():  # a subdirectory may build from its siblings
            shutil.copytree(self.folder / "repository", copy, symlinks=True)
            project = copy / self.source.readlink().relative_to(self.folder / "repository")
        else:
            shutil.copytree(self.source, copy, symlinks=True)
            project = copy
        variables = {}
        if not (self.source / "PKG-INFO").exists():  # an archive has no git history for setuptools-scm to read
            variables["SETUPTOOLS_SCM_PRETEND_VERSION"] = f"0.0.0+g{(commit or 'local')[:12]}"
        wheel = self._build_wheel(project, "the upstream", variables)
        shutil.rmtree(copy)
        return wheel

    def build_requirement(self, project: Path) -> Path:
        """Its wheel, built in place, since its version may come from git.

        setuptools gets a build folder of its own, or it would pack what an earlier build left in the project's.
        """
        if not _is_project(project):
            raise Failed(f"the requirement {project} has neither a pyproject.toml nor a setup.py")
        with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            settings = Path(scratch, "setup.cfg")
            escaped = scratch.replace("%", "%%")
            settings.write_text(f"[build]\nbuild_base = {escaped}\n[egg_info]\negg_base = {escaped}\n")
            return self._build_wheel(project, str(project), {"DIST_EXTRA_CONFIG": str(settings)})

    def _build_wheel(self, project: Path, title: str, variables: dict[str, str]) -> Path:
        """Without isolation where that needs no network, and for a build that uses torch.

        An isolated build would download a second torch, and compile against that one.
        """
        needs = _build_requirements(project, title)
        missing = [str(need) for need in needs if not host.satisfies(need)]
        uses_torch = any(need.name in host.NEVER_REPLACED for need in needs)
        if missing and uses_torch:
            self._pip_install(*missing)
        built = tempfile.mkdtemp(prefix="wheel-", dir=self.folder)

        def build(*flags: str) -> Path:
            pip.run(self.python, "wheel", "--no-deps", *flags, "--wheel-dir", built, str(project), **variables)
            return next(Path(built).glob("*.whl"))

        if uses_torch:
            return build("--no-build-isolation")
        if missing:
            return build()
        try:
            return build("--no-build-isolation")
        except Failed:
            # A backend may ask for more than pyproject.toml lists, which only an isolated build installs.
            with suppress(Failed):
                return build()
            raise

    def install(
        self, upstream: Path, extras: str, wheels: list[Path], requirements: list[str], source_builds: bool
    ) -> metadata.Distribution:
        """Returns the upstream's distribution."""
        name = _name_of(upstream)
        # By themselves first, or pip would settle for the host's copy of the same version.
        pip.run(self.python, "install", "--no-deps", "--ignore-installed", str(upstream), *map(str, wheels))
        distribution = self.distribution(name)
        if distribution.requires or wheels or requirements:
            binary = [] if source_builds else ["--only-binary=:all:"]
            with_extras = f"{upstream}[{extras}]" if extras else str(upstream)
            self._pip_install(*binary, with_extras, *map(str, wheels), *requirements)
        for shared in host.NEVER_REPLACED:
            if shared in self.versions() and host.version(shared):
                raise Failed(f"the install brought its own {shared}, but this machine's is never replaced")
        return distribution

    def _pip_install(self, *arguments: str) -> None:
        with tempfile.NamedTemporaryFile(dir=self.folder) as report:
            pip.run(self.python, "install", "--constraint", str(self._constraints), "--report", report.name, *arguments)
            self.reports.append(json.loads(Path(report.name).read_bytes()))

    def distribution(self, name: str) -> metadata.Distribution:
        return next(iter(metadata.distributions(name=name, path=[str(self.packages)])))

    def versions(self) -> dict[str, str]:
        """Of the packages in this environment itself."""
        own = metadata.distributions(path=[str(self.packages)])
        return {canonicalize_name(found.name): found.version for found in own}


def _name_of(wheel: Path) -> str:
    try:
        return parse_wheel_filename(wheel.name)[0]
    except ValueError:
        raise Failed(f"{wheel.name} is not a wheel's name; keep the name that it was built with") from None


def _is_project(folder: Path) -> bool:
    return (folder / "pyproject.toml").exists() or (folder / "setup.py").exists()


def _build_requirements(project: Path, title: str) -> list[Requirement]:
    path = project / "pyproject.toml"
    try:
        described = tomllib.loads(path.read_text(encoding="utf-8")) if path.exists() else {}
        return [Requirement(need) for need in described.get("build-system", {}).get("requires", ["setuptools"])]
    except (tomllib.TOMLDecodeError, UnicodeError, InvalidRequirement) as error:
        raise Failed(f"the pyproject.toml of {title} is not valid: {error}") from None

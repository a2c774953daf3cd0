"""A venv that sees the host's packages behind its own, so that torch is shared and the host never changes."""

import os
import re
import shlex
import shutil
import site
import subprocess
import sys
import sysconfig
import tomllib
import venv
from collections import deque
from importlib import metadata
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from jobrunner.api import Failed
from jobrunner.base import digests

HOST_OWNED = ("torch", "triton")
# Left alone, these commands would run in the host's Python, without the upstream.
_SHIMS = {"pip": "pip", "pip3": "pip", "pytest": "pytest", "torchrun": "torch.distributed.run"}
_REDIRECTS = ("PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_PYTHON")


def pip(python: str | Path, *arguments: str, **variables: str) -> None:
    env = {
        **variables,
        **{name: value for name, value in os.environ.items() if name not in _REDIRECTS},
        "PIP_USER": "0",
    }
    command = [str(python), "-P", "-m", "pip", "--disable-pip-version-check", "--no-input", *arguments]
    print(f"$ pip {shlex.join(arguments)}")
    last: deque[str] = deque(maxlen=40)
    with subprocess.Popen(
        command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    ) as process:
        for line in process.stdout or ():
            print(line, end="")
            last.append(line)
    if process.returncode:
        sys.stderr.writelines(last)
        raise Failed(f"pip {arguments[0]} failed: {_pip_trouble(list(last))}")


def _pip_trouble(lines: list[str]) -> str:
    text = "".join(lines).lower()
    for name in HOST_OWNED:
        if re.search(rf"\(constraint\) {name}[<>=]", text):
            return f"it needs another {name} than this machine's {metadata.version(name)}, which is never replaced"
    if "no space left" in text:
        return "no space left on the disk; free some, or set JOBRUNNER_CACHE"
    errors = [line.strip() for line in lines if "error" in line.lower()]
    return (errors or lines or ["no output"])[0].strip()[:300]


def _host_version(name: str) -> str | None:
    return next((found.version for found in metadata.distributions(name=name)), None)


def _host_satisfies(requirement: Requirement) -> bool:
    if requirement.marker and not requirement.marker.evaluate():
        return True
    version = _host_version(requirement.name)
    if requirement.name == "wheel":  # setuptools has built wheels by itself since 70.1
        return True
    return version is not None and not requirement.url and requirement.specifier.contains(version, prereleases=True)


class Environment:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.source = folder / "source"
        self.python = folder / "venv/bin/python"
        prefixes = dict.fromkeys(("base", "platbase"), str(folder / "venv"))
        self.packages = Path(sysconfig.get_path("purelib", "venv", prefixes))
        self._constraints = folder / "constraints.txt"

    def create(self) -> None:
        venv.create(self.folder / "venv", symlinks=True)
        # --system-site-packages would see the base interpreter's packages, not those of a host that is a venv.
        hosts = [*([site.getusersitepackages()] if site.ENABLE_USER_SITE else []), *site.getsitepackages()]
        (self.packages / "zz_host.pth").write_text(f"import site; list(map(site.addsitedir, {hosts!a}))\n")
        for command, module in _SHIMS.items():
            shim = self.python.with_name(command)
            shim.write_text(f'#!/bin/sh\nexec {shlex.quote(str(self.python))} -P -m {module} "$@"\n')
            shim.chmod(0o755)
        pins = (f"{name}=={version}\n" for name in HOST_OWNED if (version := _host_version(name)))
        self._constraints.write_text("".join(pins))

    def build_wheel(self, commit: str | None) -> Path:
        """From a copy, as a build litters its tree. Without isolation where that needs no network."""
        copy, built = self.folder / "build", self.folder / "wheel"
        if self.source.is_symlink():  # a subdirectory may build from its siblings
            shutil.copytree(self.folder / "repository", copy, symlinks=True)
            project = copy / self.source.readlink().relative_to(self.folder / "repository")
        else:
            project = Path(shutil.copytree(self.source, copy, symlinks=True))
        needs = self._build_requirements()
        missing = [str(need) for need in needs if not _host_satisfies(need)]
        # An isolated build would download a second torch, and compile against that one.
        isolated = bool(missing) and not any(need.name in HOST_OWNED for need in needs)
        if missing and not isolated:
            self._pip_install(*missing)
        # An archive has no git history for setuptools-scm to read.
        has_version = (self.source / "PKG-INFO").exists()
        scm = {} if has_version else {"SETUPTOOLS_SCM_PRETEND_VERSION": f"0.0.0+g{(commit or 'local')[:12]}"}
        flags = [] if isolated else ["--no-build-isolation"]
        pip(self.python, "wheel", "--no-deps", *flags, "--wheel-dir", str(built), str(project), **scm)
        shutil.rmtree(copy)
        return next(built.glob("*.whl"))

    def _build_requirements(self) -> list[Requirement]:
        project = self.source / "pyproject.toml"
        if not project.exists() and not (self.source / "setup.py").exists():
            raise Failed("the upstream has neither a pyproject.toml nor a setup.py; is it in a `#subdirectory=`?")
        try:
            described = tomllib.loads(project.read_text()) if project.exists() else {}
            return [Requirement(need) for need in described.get("build-system", {}).get("requires", ["setuptools"])]
        except (tomllib.TOMLDecodeError, InvalidRequirement) as error:
            raise Failed(f"the upstream's pyproject.toml is not valid: {error}") from None

    def install(self, wheel: Path, extras: str, others: list[str], source_builds: bool) -> metadata.Distribution:
        try:
            name = parse_wheel_filename(wheel.name)[0]
        except ValueError:
            raise Failed(f"{wheel.name} is not a wheel's name; keep the name that it was built with") from None
        # By itself first, or pip would settle for the host's copy of the same version.
        pip(self.python, "install", "--no-deps", "--ignore-installed", str(wheel))
        distribution = self.distribution(name)
        if distribution.requires or others:
            binary = [] if source_builds else ["--only-binary=:all:"]
            self._pip_install(*binary, f"{wheel}[{extras}]" if extras else str(wheel), *others)
        for replaced in set(HOST_OWNED) & self.versions().keys():
            if _host_version(replaced):
                raise Failed(f"the install brought its own {replaced}, but this machine's is never replaced")
        return distribution

    def _pip_install(self, *arguments: str) -> None:
        pip(self.python, "install", "--constraint", str(self._constraints), *arguments)

    def distribution(self, name: str) -> metadata.Distribution:
        return next(iter(metadata.distributions(name=name, path=[str(self.packages)])))

    def versions(self) -> dict[str, str]:
        """Of the packages in this environment itself."""
        return {
            canonicalize_name(found.name): found.version for found in metadata.distributions(path=[str(self.packages)])
        }

    def state(self) -> str:
        """Changes when a stage installs into the environment, or edits its packages or its source tree."""
        if not (self.python.exists() and self.source.exists()):
            return ""
        stats = {str(name): (self.packages / name).lstat() for name in digests.source_files(self.packages)}
        return digests.of_value(
            [digests.of_tree(self.source), {name: [s.st_size, s.st_mtime_ns] for name, s in stats.items()}]
        )

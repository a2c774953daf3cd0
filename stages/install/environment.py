"""A venv that sees the host's packages behind its own, so that torch is shared and the host never changes."""

import json
import os
import shlex
import sys
import sysconfig
import tempfile
import venv
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name, parse_wheel_filename

from jobrunner.api import Failed
from jobrunner.base import digests, providers
from jobrunner.sources import cache, pip_settings

from . import host, inputs, pip, pip_errors
from .pip import PipFailed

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
        #: On pip's path only: a library might take them for a sign of ROCm or of a nightly.
        self._stand_ins = folder / "stand-ins"
        self._asked_build_requirements: set[str] = set()

    def create(self) -> None:
        venv.create(self.folder / "venv", symlinks=True)
        # Later stages too may look Triton up by its usual name, or install a package that asks for it.
        usual_names = self.folder / "venv/stand-ins"
        for module in host.shared_modules():
            if not host.distribution(module):
                host.write_stand_in(usual_names, module, module)
        # --system-site-packages would see the base interpreter's packages, not those of a host that is a venv.
        hosts = [*host.package_folders(), *([str(usual_names)] if usual_names.exists() else [])]
        (self.packages / "zz_host.pth").write_text(f"import site; list(map(site.addsitedir, {hosts!a}))\n")
        host_settings = Path(sys.prefix, "pip.conf")
        if host_settings.exists():
            (self.folder / "venv/pip.conf").symlink_to(host_settings)
        for command, module in _SHIMS.items():
            shim = self.python.with_name(command)
            shim.write_text(f'#!/bin/sh\nexec {shlex.quote(str(self.python))} -P -m {module} "$@"\n')
            shim.chmod(0o755)
        self._constraints.touch()
        for name, module in host.shared_names().items():
            self._share(name, module)

    def _share(self, name: str, module: str) -> None:
        """From now on the machine's module is what a requirement of this name gets."""
        host.write_stand_in(self._stand_ins, name, module)
        with self._constraints.open("a") as file:
            file.write(f"{name}=={host.shared_modules()[module].version}\n")

    def build_wheel(self, project: Path, folder: Path, variables: Mapping[str, str], may_isolate: bool) -> Path:
        """`folder` is empty. This environment gains the build requirements that it lacks."""
        arguments = ["wheel", "--no-deps", "--wheel-dir", str(folder), str(project)]
        self._pip_with_builds(arguments, variables, may_isolate)
        return next(folder.glob("*.whl"))

    def install_alone(self, upstream: Path, wheels: list[Path]) -> metadata.Distribution:
        """Without what they require, or pip would settle for the host's copy of the same version.

        Returns the upstream's distribution.
        """
        name = _name_of(upstream)
        self._pip(["install", "--no-deps", "--ignore-installed", str(upstream), *map(str, wheels)], {})
        if hidden := list(self._own_providers().values()):
            raise _never_replaced(hidden[0])
        return self.distribution(name)

    def add(self, *arguments: str) -> None:
        """`pip install`, which leaves the machine's torch and Triton in force whatever they are called."""
        with tempfile.NamedTemporaryFile(dir=self.folder) as file:
            options = ["--constraint", str(self._constraints), "--report", file.name]
            self._pip_with_builds(["install", *options, *arguments], {}, may_isolate=True)
            report = json.loads(Path(file.name).read_bytes())
        self.reports.append(report)
        by_name = {canonicalize_name(item["metadata"]["name"]) for item in report["install"] if not item["is_direct"]}
        if replacements := self._own_providers():
            for name, module in replacements.items():
                if name not in by_name or name in host.shared_names():
                    raise _never_replaced(module)
                host.shared_names()[name] = module
                self._share(name, module)
            self._pip(["uninstall", "--yes", *replacements], {})
            self.add(*arguments)  # so that what is asked of their versions is asked of the machine's

    def _pip_with_builds(self, arguments: Sequence[str], variables: Mapping[str, str], may_isolate: bool) -> None:
        """What pip builds, it builds in this environment, and so finds the machine's torch without declaring it."""
        path = os.pathsep.join(filter(None, [str(self._stand_ins), os.environ.get("PYTHONPATH")]))
        variables = {**variables, "PYTHONPATH": path}
        while True:
            try:
                return self._pip([*arguments, "--use-pep517", "--no-build-isolation"], variables)
            except PipFailed as failure:
                lacking = pip_errors.lacking_build_requirements(failure.log)
                if self._asked_build_requirements.issuperset(lacking):
                    # Another build's requirements may have displaced these, or a package of the machine may disturb it.
                    if may_isolate and (lacking or pip_errors.failed_in_a_build(failure.log)):
                        with suppress(PipFailed):
                            return self._pip(arguments, {**variables, **self._pins_for_isolated_builds()})
                    raise
            self._asked_build_requirements.update(lacking)
            try:
                self.add(*lacking)
            except PipFailed as failure:
                raise Failed(f"cannot install what a build needs ({', '.join(lacking)}): {failure}") from None

    def _pins_for_isolated_builds(self) -> dict[str, str]:
        """So that nothing is compiled against another torch. Which of the two a build obeys depends on pip's age."""
        settings, ours = pip_settings.of_install(), self._constraints.as_uri()
        return {
            "PIP_CONSTRAINT": f"{settings.get('constraint', '')} {ours}",
            "PIP_BUILD_CONSTRAINT": f"{settings.get('build-constraint', '')} {ours}",
        }

    def _pip(self, arguments: Sequence[str], variables: Mapping[str, str]) -> None:
        if "no-cache-dir" not in pip_settings.of_install():
            variables = {**variables, "PIP_CACHE_DIR": str(_pip_cache())}
        pip.run(self.python, arguments, variables)

    def _own_providers(self) -> dict[str, str]:
        """The packages here that hide one of the machine's shared modules, each with that module."""
        return {
            canonicalize_name(info.name.partition("-")[0]): module
            for module in host.shared_modules()
            for info in self.packages.glob("*.dist-info")
            if providers.provides(info, module)
        }

    def distribution(self, name: str) -> metadata.Distribution:
        return next(iter(metadata.distributions(name=name, path=[str(self.packages)])))

    def versions(self) -> dict[str, str]:
        """Of the packages in this environment itself."""
        own = metadata.distributions(path=[str(self.packages)])
        return {canonicalize_name(found.name): found.version for found in own}


def _pip_cache() -> Path:
    """pip reuses a wheel that it has built, whichever torch that was compiled against. So each torch has its cache."""
    versions = [provider.version for provider in host.shared_modules().values()]
    return cache.download(digests.of_value(["pip", versions, inputs.build_variables()]), lambda _: None)


def _never_replaced(module: str) -> Failed:
    version = host.shared_modules()[module].version
    return Failed(f"the install brought its own {module}, but this machine's {version} is never replaced")


def _name_of(wheel: Path) -> str:
    try:
        return parse_wheel_filename(wheel.name)[0]
    except ValueError:
        raise Failed(f"{wheel.name} is not a wheel's name; keep the name that it was built with") from None

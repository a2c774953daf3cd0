"""The packages of the Python that runs jobrunner, which every environment sees behind its own."""

import site
from collections.abc import Iterable
from functools import cache
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from jobrunner.base import providers
from jobrunner.base.providers import Provider

#: Each module that is never replaced, with the usual names of its distribution. Others show once they are installed.
NEVER_REPLACED = {
    "torch": ("torch",),
    "triton": (
        "triton",
        "triton-nightly",
        "triton-rocm",
        "triton-xpu",
        "pytorch-triton",
        "pytorch-triton-rocm",
        "pytorch-triton-xpu",
    ),
}


def package_folders() -> list[str]:
    user = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
    return user + site.getsitepackages()


def distribution(name: str) -> metadata.Distribution | None:
    return next(iter(metadata.distributions(name=name)), None)


@cache
def shared_modules() -> dict[str, Provider]:
    """Those of NEVER_REPLACED that this machine has."""
    return {module: provider for module in NEVER_REPLACED if (provider := providers.of_module(module))}


@cache
def shared_names() -> dict[str, str]:
    """The module behind each name by which a package may ask for a shared module. Installs add the names they meet."""
    return {
        canonicalize_name(name): module
        for module, provider in shared_modules().items()
        for name in (*NEVER_REPLACED[module], provider.name)
    }


def write_stand_in(folder: Path, name: str, module: str) -> None:
    """Metadata without files, by which pip takes `name` for installed, at the version of the machine's module."""
    provider = shared_modules()[module]
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {provider.version}"]
    if provider.metadata:
        real = metadata.Distribution.at(provider.metadata)
        lines += [f"Provides-Extra: {extra}" for extra in real.metadata.get_all("Provides-Extra") or []]
        lines += [f"Requires-Dist: {need}" for need in _without_shared(real.requires or [])]
    info = folder / f"{name.replace('-', '_')}-{provider.version}.dist-info"
    info.mkdir(parents=True, exist_ok=True)
    (info / "METADATA").write_text("\n".join([*lines, ""]))


def _without_shared(requirements: Iterable[str]) -> list[str]:
    """torch pins a Triton, but which one goes with it is the machine's own affair."""
    shared = shared_names()
    return [text for text in requirements if canonicalize_name(Requirement(text).name) not in shared]

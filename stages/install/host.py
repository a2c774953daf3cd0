"""The packages of the Python that runs jobrunner, which every environment sees behind its own."""

import site
from importlib import metadata

from packaging.requirements import Requirement

NEVER_REPLACED = ("torch", "triton")


def package_folders() -> list[str]:
    user = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
    return user + site.getsitepackages()


def distribution(name: str) -> metadata.Distribution | None:
    return next(iter(metadata.distributions(name=name)), None)


def version(name: str) -> str | None:
    found = distribution(name)
    return found.version if found else None


def satisfies(requirement: Requirement) -> bool:
    if requirement.marker and not requirement.marker.evaluate():
        return True
    if requirement.name == "wheel":  # setuptools has built wheels by itself since 70.1
        return True
    installed = version(requirement.name)
    if installed is None or requirement.url:
        return False
    return requirement.specifier.contains(installed, prereleases=True)

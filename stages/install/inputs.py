"""What on this machine went into an environment, besides the upstream. A change to any of it means a new build."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from jobrunner.sources.upstream import ARCHIVES

from . import host

_BUILD_VARIABLES = re.compile(r"CC|CXX|(C|CXX|CPP|LD)FLAGS|CMAKE_ARGS|CUDA_HOME|NVCC_\w+|TORCH_CUDA_ARCH_LIST")


@dataclass(frozen=True)
class LocalProject:
    """A requirement that names a folder. `extras` has its brackets, or is empty."""

    folder: Path
    extras: str


def build_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if _BUILD_VARIABLES.fullmatch(name)}


def is_relative_path(requirement: str) -> bool:
    """Errs towards yes, which costs one more environment at most."""
    if "://" in requirement or requirement.startswith("/"):
        return False
    return "/" in requirement or requirement.startswith(".") or any(ending in requirement for ending in ARCHIVES)


def is_local(requirement: str) -> bool:
    return is_relative_path(requirement) or re.search(r"^/|(^|@)\s*file:", requirement) is not None


def requested_path(item: dict[str, Any]) -> str | None:
    """Of an item in pip's report that was named to it as a local file or folder."""
    origin = item["download_info"]
    is_local = origin["url"].startswith("file:") and "vcs_info" not in origin
    return _path_of(origin["url"]) if is_local and item["is_direct"] and item["requested"] else None


def local_project(requirement: str) -> LocalProject | None:
    """For `./dep`, `./dep[extra]`, `file:///dep` and `dep[extra] @ file:///dep`. As in pip, a bare `dep` is a name."""
    if named := re.fullmatch(r"[\w.-]+\s*(\[[^\]]*\])?\s*@\s*(file:[^\s;#]+)", requirement):
        extras, location = named.groups("")
    elif bare := re.fullmatch(r"([^;#]*?)(\[[^\]/]*\])?", requirement):
        location, extras = bare.groups("")
    else:
        return None  # pip reads markers and fragments itself, and its report names the folder
    path = _path_of(location) if location.startswith("file:") else location
    looks_like_a_path = "/" in path or path.startswith(".")
    return LocalProject(Path(path).absolute(), extras) if looks_like_a_path and os.path.isdir(path) else None


def installed_from(report: dict[str, Any]) -> list[str]:
    """The local files, folders and repositories in a report of `pip install`, whichever package asked for them."""
    found = []
    for item in report["install"]:
        origin = item["download_info"]
        if origin["url"].startswith("file:"):
            prefix = "git+" if "vcs_info" in origin else ""
            found.append(prefix + _path_of(origin["url"]))
    return found


def host_packages(requirements: Iterable[str], packages: Path) -> list[metadata.Distribution]:
    """Those that satisfy these requirements, or theirs in turn."""
    found = []
    seen, shared = set(), host.shared_names()
    waiting = _applicable(requirements, "")
    while waiting:
        name, extra = waiting.pop()
        if (name, extra) in seen or name in shared:  # their versions are in the environment's key
            continue
        seen.add((name, extra))
        own = next(iter(metadata.distributions(name=name, path=[str(packages)])), None)
        distribution = own or host.distribution(name)
        if distribution:
            waiting += _applicable(distribution.requires or [], extra)
        if distribution and not own:
            found.append(distribution)
    return found


def _applicable(requirements: Iterable[str], extra: str) -> list[tuple[str, str]]:
    """The name of each requirement that holds here: once by itself, and once with each of its extras."""
    found: list[tuple[str, str]] = []
    for text in requirements:
        with suppress(InvalidRequirement):  # a path or a URL
            requirement = Requirement(text)
            if not requirement.marker or requirement.marker.evaluate({"extra": extra}):
                found += [(canonicalize_name(requirement.name), each) for each in ("", *requirement.extras)]
    return found


def metadata_files(distribution: metadata.Distribution) -> list[str]:
    # The standard library has no public name for this folder, and listing `files` takes seconds for a large package.
    folder = getattr(distribution, "_path", None)
    if not folder:
        return []
    return [str(path) for path in (Path(folder, "METADATA"), Path(folder, "PKG-INFO")) if path.is_file()]


def _path_of(url: str) -> str:
    return unquote(urlsplit(url).path)

"""Which installed distribution provides a module. Triton is shipped under many names, and so can torch be.

Without importlib.metadata, which would add a tenth to the start of every run.
"""

import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path


@dataclass(frozen=True)
class Provider:
    """`metadata` is its .dist-info folder. A build that was only put on the path has none."""

    name: str
    version: str
    metadata: Path | None


def of_module(module: str, path: Iterable[str] | None = None) -> Provider | None:
    """The first along `path`, which is by default this Python's."""
    for folder in map(Path, sys.path if path is None else path):
        has_module = (folder / module / "__init__.py").is_file()
        # The likely names first, as reading every RECORD is slow.
        for pattern in (f"*{module}*", "*") if has_module else (f"*{module}*",):
            if found := [info for info in folder.glob(f"{pattern}.dist-info") if provides(info, module)]:
                # pip lets one overwrite the files of another.
                return _described(max(found, key=lambda info: info.stat().st_mtime_ns))
        if has_module and (version := _version_in_source(folder / module)):
            return Provider(module, version, None)
    return None


def versions(modules: Iterable[str]) -> dict[str, str]:
    """By name, of the distributions that these top-level files and folders of site-packages seem to belong to."""
    found = (_by_module(path.parent).get(path.name.partition(".")[0].lower()) for path in map(Path, set(modules)))
    return dict(sorted((re.sub(r"[-_.]+", "-", each.name).lower(), each.version) for each in found if each))


@cache
def _by_module(folder: Path) -> dict[str, Provider]:
    return {
        module.lower(): _described(info)
        for info in folder.glob("*.dist-info")
        for module in (*_text(info / "top_level.txt").split(), _described(info).name)
    }


def provides(info: Path, module: str) -> bool:
    """Whether this .dist-info folder is that of the module itself, and not of a plug-in that adds files to it."""
    if info.name.partition("-")[0] == module:
        return True
    record = _text(info / "RECORD")
    if "__editable__" in record:
        return module in _text(info / "top_level.txt").split()
    return f"\n{module}/__init__.py," in f"\n{record}"


def _described(info: Path) -> Provider:
    name, _, version = info.stem.partition("-")
    return Provider(name, version, info)


def _version_in_source(package: Path) -> str | None:
    text = _text(package / "version.py") + _text(package / "__init__.py")
    found = re.search(r"""^__version__\s*=\s*["'](\d[^"']*)""", text, re.MULTILINE)
    return found[1] if found else None


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""

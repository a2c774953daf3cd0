"""Getting a pinned upstream, or a prebuilt wheel, onto this machine."""

import glob
import shutil
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import unquote, urlsplit

from packaging.utils import canonicalize_name

from ..api import Context, Failed
from ..base import digests
from . import archives, cache, git, hub, index, pip_settings, web
from .upstream import Upstream


@dataclass(frozen=True)
class Fetched:
    """`source` is a folder or an archive. `identity` differs whenever the code does."""

    source: Path
    identity: str
    wheel: Path | None = None
    sha: str | None = None
    note: str = ""


class Onlooker(Protocol):
    """Told how a download goes, as a stage's `Context` is."""

    def progress(self, **figures: Any) -> None: ...


def fetch(upstream: Upstream, ctx: Onlooker) -> Fetched:
    if upstream.kind == "git":
        source = git.fetch(upstream.location, upstream.pin, ctx.progress)
        return Fetched(source, upstream.pin, sha=upstream.pin)
    if upstream.kind == "index":
        return _release(upstream.location, upstream.pin)
    path = Path(upstream.location) if upstream.kind == "local" else _url(upstream.location, upstream.pin, ctx)
    wheel = path if path.suffix == ".whl" else None
    return Fetched(path, digests.of_local(path), wheel, sha=git.clean_head(path))


def prebuilt_wheels(location: str, ctx: Context) -> list[Path]:
    url, _, sha256 = location.partition("#sha256=")
    if location.startswith("hf://"):
        try:
            return [hub.download(location)]
        except ValueError as error:
            raise Failed(str(error)) from None
    if location.startswith(("http://", "https://")):
        return [_url(url, sha256, ctx)]
    found = [location] if Path(location).is_file() else sorted(glob.glob(location))
    if not found:
        raise Failed(f"there is no wheel at {location}")
    return [Path(path).absolute() for path in found]


def unpack(source: Path, target: Path, subdirectory: str) -> None:
    """Makes `target` the source tree. For a subdirectory it is a link into `repository`, which is made beside it."""
    whole = target.with_name("repository") if subdirectory else target
    if source.is_dir():
        whole.mkdir()
        copy_source(source, whole)
    else:
        archives.extract(source, whole)
    if subdirectory:
        if not (whole / subdirectory).is_dir():
            raise Failed(f"the upstream has no subdirectory '{subdirectory}'")
        target.symlink_to(whole / subdirectory)


def copy_source(source: Path, target: Path) -> None:
    """Without what tools leave lying in a source tree."""
    for name in list(digests.source_files(source)):
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (target / name).unlink(missing_ok=True)
        shutil.copy(source / name, target / name, follow_symlinks=False)


def _url(url: str, sha256: str, ctx: Onlooker) -> Path:
    name = Path(unquote(urlsplit(url).path)).name
    key = digests.of_value([sha256 or url, name])
    return cache.download(key, lambda folder: web.save(url, folder / name, sha256, on_progress=ctx.progress)) / name


def _release(name: str, version: str) -> Fetched:
    """The wheel is what users install; the sdist supplies the tests."""
    project = index.Project(name)
    platform = [sys.version_info[:2], sysconfig.get_platform()]
    key = [project.name, version, platform, pip_settings.deciding(), _local_releases(project.name)]
    folder = cache.download(digests.of_value([*key, "wheel"]), lambda folder: project.save_wheel(version, folder))
    wheel = next(folder.iterdir(), None)
    why_no_sdist = "this release has no sdist"
    try:
        folder = cache.download(digests.of_value([*key, "sdist"]), lambda folder: project.save_sdist(version, folder))
        sdist = next(folder.iterdir(), None)
    except index.Unavailable as error:
        if not wheel:
            raise
        sdist, why_no_sdist = None, str(error)
    identity = digests.of_value([digests.of_file(path) for path in (wheel, sdist) if path])
    if sdist:
        return Fetched(sdist, identity, wheel)
    if not wheel:
        raise Failed(f"the sdist of {name}=={version} has gone from the package index")
    note = f"{why_no_sdist}, so the source tree is the wheel's content, without tests"
    return Fetched(wheel, identity, wheel, note=note)


def _local_releases(name: str) -> dict[str, list[int]]:
    """A project's files in the folders that pip looks in, with their sizes and times: they may be built again."""
    files = [file for folder in pip_settings.local_paths("find-links") for file in folder.glob("*")]
    files += [
        file for root in pip_settings.local_paths("index-url", "extra-index-url") for file in root.glob(f"{name}/*")
    ]
    return {
        str(file): [file.stat().st_size, file.stat().st_mtime_ns]
        for file in files
        if file.is_file() and (file.name == "index.html" or canonicalize_name(file.name).startswith(f"{name}-"))
    }

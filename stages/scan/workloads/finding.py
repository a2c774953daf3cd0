"""Where an upstream's tests are: where the job says, in its release, or in its repository at that version."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from urllib.parse import quote

from jobrunner.api import Context, Failed
from jobrunner.base import digests
from jobrunner.sources import archives, cache, fetching, upstream, web

WHAT_TO_PASS = "pass --tests with a folder or git+URL@COMMIT, or a command of your own after --"
_GITHUB = re.compile(r"https?://(?:www\.)?github\.com/(?!sponsors/|orgs/)([\w.-]+/[\w.-]+?)(?:\.git)?(?:[/#?]|$)")
_ARCHIVE = "source.tar.gz"


@dataclass(frozen=True)
class Suite:
    """`root` is the folder that pytest starts in, and `origin` says where it is from."""

    root: Path
    origin: str


def has_tests(root: Path) -> bool:
    return any(any(root.rglob(pattern)) for pattern in ("test_*.py", "*_test.py"))


def given(location: str, scratch: Path, ctx: Context) -> Suite:
    try:
        pinned = upstream.parse(location, Path.cwd())
    except ValueError as error:
        raise Failed(f"tests: {error}") from None
    origin = pinned.label if pinned.kind == "local" else location
    if pinned.kind == "local" and Path(pinned.location).is_dir():
        return Suite(Path(pinned.location), origin)
    fetching.unpack(fetching.fetch(pinned, ctx).source, scratch / "given", pinned.subdirectory)
    return Suite(scratch / "given", origin)


def in_repository(distribution: metadata.Distribution, scratch: Path, ctx: Context) -> Suite:
    """The tag of this very version only: another version's tests may call what this one lacks."""
    name, version = distribution.name, distribution.version
    repositories = list(dict.fromkeys(_repositories(distribution)))
    if not repositories:
        raise Failed("its metadata names no repository on GitHub")
    for repository in repositories:
        for tag in (f"v{version}", version, f"{name}-{version}", f"{name}-v{version}"):
            try:
                archive = _download(repository, tag, ctx)
            except web.NotFound:
                continue
            archives.extract(archive, scratch / "tagged")
            if not has_tests(scratch / "tagged"):
                raise Failed(f"the tag {tag} of {repository} has none either")
            commit = archives.commit_of(archive)
            return Suite(scratch / "tagged", f"{repository} at {tag}" + (f" ({commit})" if commit else ""))
    raise Failed(f"{' or '.join(repositories)} has no tag for {version}")


def _repositories(distribution: metadata.Distribution) -> Iterator[str]:
    for key in ("Project-URL", "Home-page", "Download-URL"):
        for value in distribution.metadata.get_all(key) or []:
            if found := _GITHUB.search(value):
                yield found[1]


def _download(repository: str, tag: str, ctx: Context) -> Path:
    server = os.environ.get("GITHUB_SERVER_URL", "https://github.com")
    url = f"{server}/{repository}/archive/refs/tags/{quote(tag)}.tar.gz"

    def fill(folder: Path) -> None:
        web.save(url, folder / _ARCHIVE, on_progress=ctx.progress)

    return cache.download(digests.of_value([url]), fill) / _ARCHIVE

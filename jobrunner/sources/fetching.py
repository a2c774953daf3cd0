"""Getting the pinned upstream onto this machine."""

import glob
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.version import Version

from jobrunner.api import Context, Failed
from jobrunner.base import digests
from jobrunner.sources import hub, index, web
from jobrunner.sources.upstream import Upstream

from . import archives, cache
from .environment import pip


@dataclass(frozen=True)
class Fetched:
    """`source` is a folder or an archive. `identity` differs whenever the code does."""

    source: Path
    identity: str
    wheel: Path | None = None
    sha: str | None = None
    note: str = ""


def fetch(upstream: Upstream, ctx: Context) -> Fetched:
    if upstream.kind == "git":
        return _commit(upstream, ctx)
    if upstream.kind == "index":
        return _release(upstream, ctx)
    path = Path(upstream.location) if upstream.kind == "local" else _url(upstream.location, upstream.pin, ctx)
    sha = _clean_head(path)
    return Fetched(path, digests.of_local(path), wheel=path if path.suffix == ".whl" else None, sha=sha)


def prebuilt_wheels(location: str, ctx: Context) -> list[Path]:
    url, _, sha256 = location.partition("#sha256=")
    if location.startswith("hf://"):
        try:
            return [hub.download(location)]
        except ValueError as error:
            raise Failed(str(error)) from None
    if location.startswith(("http://", "https://")):
        return [_url(url, sha256, ctx)]
    if not (found := [location] if Path(location).is_file() else sorted(glob.glob(location))):
        raise Failed(f"there is no wheel at {location}")
    return [Path(path).absolute() for path in found]


def unpack(source: Path, target: Path, subdirectory: str) -> None:
    whole = target.with_name("repository") if subdirectory else target
    if source.is_dir():
        whole.mkdir()
        for name in list(digests.source_files(source)):
            (whole / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source / name, whole / name, follow_symlinks=False)
    else:
        archives.extract(source, whole)
    if subdirectory:
        if not (whole / subdirectory).is_dir():
            raise Failed(f"the upstream has no subdirectory '{subdirectory}'")
        target.symlink_to(whole / subdirectory)


def _url(url: str, sha256: str, ctx: Context) -> Path:
    name = Path(unquote(urlsplit(url).path)).name
    key = digests.of_value([sha256 or url, name])
    return cache.download(key, lambda folder: web.save(url, folder / name, sha256, on_progress=ctx.progress)) / name


def _git(*arguments: str, folder: Path) -> subprocess.CompletedProcess[str]:
    env = {**os.environ, "GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"}
    return subprocess.run(["git", *arguments], cwd=folder, env=env, capture_output=True, text=True, errors="replace")


def _clean_head(folder: Path) -> str | None:
    """The commit of a checkout, unless its files differ from that commit's."""
    if not (folder / ".git").exists() or not shutil.which("git"):
        return None
    status, head = _git("status", "--porcelain", folder=folder), _git("rev-parse", "HEAD", folder=folder)
    return head.stdout.strip() if status.returncode == head.returncode == 0 and not status.stdout else None


def _commit(upstream: Upstream, ctx: Context) -> Fetched:
    url = urlsplit(upstream.location)
    on_github = re.fullmatch(r"/([\w.-]+/[\w.-]+?)(?:\.git)?/?", url.path)
    key = digests.of_value([url.hostname, url.path, upstream.pin])
    if on_github and url.hostname in ("github.com", "www.github.com") and url.scheme in ("http", "https"):
        token = url.password or url.username or os.environ.get("GITHUB_TOKEN")
        source = cache.download(key, lambda folder: _github_archive(on_github[1], upstream.pin, token, folder, ctx))
        source /= "source.tar.gz"
    else:
        source = cache.download(key, lambda folder: _clone(upstream.location, upstream.pin, folder))
    return Fetched(source, key, sha=upstream.pin)


def _github_archive(repository: str, commit: str, token: str | None, folder: Path, ctx: Context) -> None:
    # The API serves private repositories, but allows only 60 requests an hour without a token.
    if token:
        url = f"{os.environ.get('GITHUB_API_URL', 'https://api.github.com')}/repos/{repository}/tarball/{commit}"
    else:
        url = f"{os.environ.get('GITHUB_SERVER_URL', 'https://github.com')}/{repository}/archive/{commit}.tar.gz"
    archive = folder / "source.tar.gz"
    try:
        web.save(url, archive, headers={"Authorization": f"Bearer {token}"} if token else {}, on_progress=ctx.progress)
    except web.NotFound as error:
        raise Failed(f"{error}; check the commit, and set GITHUB_TOKEN if the repository is private") from None
    if (found := archives.commit_of(archive)) != commit:
        raise Failed(f"{url} is not an archive of that commit{f', but of {found}' if found else ''}")


def _clone(url: str, commit: str, folder: Path) -> None:
    if not shutil.which("git"):
        raise Failed(f"{url} is not on GitHub, so it takes git, which is not installed")
    _git("init", "-q", folder=folder)
    fetched = _git("fetch", "-q", "--depth=1", "--", url, commit, folder=folder)
    if fetched.returncode:  # not every server hands out a commit by its id
        fetched = _git("fetch", "-q", "--", url, "+refs/*:refs/remotes/origin/*", folder=folder)
    done = fetched if fetched.returncode else _git("checkout", "-q", "--detach", commit, folder=folder)
    if done.returncode:
        raise Failed(f"cannot get commit {commit} of {url}: {' '.join(done.stderr.split())[:300]}")
    shutil.rmtree(folder / ".git")


def _release(upstream: Upstream, ctx: Context) -> Fetched:
    """The wheel is what users install; the sdist supplies the tests."""
    key = digests.of_value([upstream.location, upstream.pin, index.pages(upstream.location), sys.version_info[:2]])
    folder = cache.download(key, lambda folder: _download_release(upstream, folder, ctx))
    wheel = next(folder.glob("*.whl"), None)
    sdist = next((path for path in folder.iterdir() if path != wheel), None)
    source = sdist or wheel
    assert source
    note = "" if sdist else "this release has no sdist, so its source tree is the wheel's content, without tests"
    return Fetched(source, digests.of_tree(folder), wheel, note=note)


def _download_release(upstream: Upstream, folder: Path, ctx: Context) -> None:
    listed = list(index.files(upstream.location))
    links = [link for version, link in listed if version == Version(upstream.pin)]
    if not links:
        newest = ", ".join(map(str, sorted({version for version, _ in listed})[-5:]))
        raise Failed(
            f"the package index has no {upstream.spec}{f'; its newest releases are {newest}' if newest else ''}"
        )
    if sdist := next((link for link in links if not link.filename.endswith(".whl")), None):
        if path := index.local_path(sdist.url):
            shutil.copyfile(path, folder / sdist.filename)
        else:
            web.save(
                sdist.url,
                folder / sdist.filename,
                sdist.sha256,
                verify=index.verify(sdist.url),
                on_progress=ctx.progress,
            )
    if any(index.fits_this_machine(link) for link in links):
        wanted = f"{upstream.location}=={upstream.pin}"
        pip(sys.executable, "download", "--no-deps", "--only-binary=:all:", "--dest", str(folder), wanted)
    elif not sdist:
        raise Failed(f"{upstream.spec} has neither an sdist nor a wheel for this machine")

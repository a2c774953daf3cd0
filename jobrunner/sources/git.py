"""One commit of a git repository. GitHub needs no git: its archive is used."""

import base64
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from urllib.parse import unquote, urlsplit

from ..api import Failed
from ..base import digests, machine
from . import archives, cache, web
from .git_command import run
from .history import History, may_be_needed_by
from .upstream import Upstream

_ARCHIVE = "source.tar.gz"


def fetch(location: str, commit: str, on_progress: Callable[..., None]) -> Path:
    """An archive or a folder in the cache."""
    url = urlsplit(location)
    key = digests.of_value([url.hostname, url.path, commit])
    repository = _on_github(location)
    if not repository:
        return cache.download(key, lambda folder: _clone(location, commit, folder))

    def fill(folder: Path) -> None:
        _save_github_archive(repository, commit, _github_token(location), folder / _ARCHIVE, on_progress)

    return cache.download(key, fill) / _ARCHIVE


def clean_head(folder: Path) -> str | None:
    """The commit of a checkout, unless its files differ from that commit's."""
    if not (folder / ".git").exists() or not shutil.which("git"):
        return None
    status = run("status", "--porcelain", folder=folder)
    head = run("rev-parse", "HEAD", folder=folder)
    if status.returncode or head.returncode or status.stdout:
        return None
    return head.stdout.strip()


def history_of(upstream: Upstream, project: Path) -> History | None:
    """`project` is its unpacked source. A remote's history is a large download, so not every project gets it."""
    if upstream.kind == "local":
        return History(Path(upstream.location))
    if upstream.kind != "git":
        return None
    if upstream.location.startswith("file://"):
        return History(Path(unquote(urlsplit(upstream.location).path)), upstream.pin)
    if not (may_be_needed_by(project) and shutil.which("git")):
        return None
    mirror = cache.download(_mirror_key(upstream), lambda folder: run("init", "--bare", folder=folder))
    history = History(mirror, upstream.pin)
    if not history.head():
        refresh_history(upstream)
    return history


def refresh_history(upstream: Upstream) -> None:
    """Brings new tags into the remote's history, if the cache has that. Without a network it stays as it is."""
    key = _mirror_key(upstream)
    if upstream.kind != "git" or not (machine.cache_folder() / "downloads" / key).exists() or not shutil.which("git"):
        return
    with cache.locked("downloads", key) as area:
        cache.mark_used(area / key)
        if trouble := _fetch_history(upstream.location, upstream.pin, area / key):
            print(f"cannot fetch the upstream's tags: {trouble}")


def _mirror_key(upstream: Upstream) -> str:
    url = urlsplit(upstream.location)
    return digests.of_value(["history", url.hostname, url.path])


def _fetch_history(location: str, commit: str, folder: Path) -> str | None:
    """The commit's ancestors and every tag, into a bare repository. Returns why not, if that failed."""
    variables = {}
    if repository := _on_github(location):
        if token := _github_token(location):  # not in the URL, which `ps` shows
            login = base64.b64encode(f"x-access-token:{token}".encode()).decode()
            header = f"Authorization: Basic {login}"
            variables = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "http.extraHeader", "GIT_CONFIG_VALUE_0": header}
        location = f"{_github_server()}/{repository}"
    # Not every server hands out a commit by its id.
    for wanted in (f"+{commit}:refs/pinned/{commit}", "+refs/heads/*:refs/heads/*"):
        arguments = ["fetch", "-q", "--prune", "--no-write-fetch-head", "--", location, "+refs/tags/*:refs/tags/*"]
        done = run(*arguments, wanted, folder=folder, variables=variables)
        if not done.returncode:
            return None
    return web.without_credentials(" ".join(done.stderr.split()))[:300]


def _on_github(location: str) -> str | None:
    """Its owner/name."""
    url = urlsplit(location)
    repository = re.fullmatch(r"/([\w.-]+/[\w.-]+?)(?:\.git)?/?", url.path)
    is_github = url.hostname in ("github.com", "www.github.com") and url.scheme in ("http", "https")
    return repository[1] if repository and is_github else None


def _github_token(location: str) -> str | None:
    url = urlsplit(location)
    return url.password or url.username or os.environ.get("GITHUB_TOKEN")


def _github_server() -> str:
    return os.environ.get("GITHUB_SERVER_URL", "https://github.com")


def _save_github_archive(
    repository: str, commit: str, token: str | None, archive: Path, on_progress: Callable[..., None]
) -> None:
    # The API serves private repositories, but allows only 60 requests an hour without a token.
    if token:
        url = f"{os.environ.get('GITHUB_API_URL', 'https://api.github.com')}/repos/{repository}/tarball/{commit}"
    else:
        url = f"{_github_server()}/{repository}/archive/{commit}.tar.gz"
    try:
        web.save(url, archive, headers={"Authorization": f"Bearer {token}"} if token else {}, on_progress=on_progress)
    except web.NotFound as error:
        raise Failed(f"{error}; check the commit, and set GITHUB_TOKEN if the repository is private") from None
    found = archives.commit_of(archive)
    if found != commit:
        other = f", but of {found}" if found else ""
        raise Failed(f"{url} is not an archive of that commit{other}")


def _clone(url: str, commit: str, folder: Path) -> None:
    if not shutil.which("git"):
        raise Failed(f"{url} is not on GitHub, so it takes git, which is not installed")
    run("init", "-q", folder=folder)
    done = run("fetch", "-q", "--depth=1", "--", url, commit, folder=folder)
    if done.returncode:  # not every server hands out a commit by its id
        done = run("fetch", "-q", "--", url, "+refs/*:refs/remotes/origin/*", folder=folder)
    if not done.returncode:
        done = run("checkout", "-q", "--detach", commit, folder=folder)
    if done.returncode:
        raise Failed(f"cannot get commit {commit} of {url}: {' '.join(done.stderr.split())[:300]}")
    shutil.rmtree(folder / ".git")

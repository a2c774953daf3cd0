"""One commit of a git repository. GitHub needs no git: its archive is used."""

import os
import re
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

from ..api import Failed
from ..base import digests
from . import archives, cache, web

_ARCHIVE = "source.tar.gz"


def fetch(location: str, commit: str, on_progress: Callable[..., None]) -> Path:
    """An archive or a folder in the cache."""
    url = urlsplit(location)
    key = digests.of_value([url.hostname, url.path, commit])
    repository = re.fullmatch(r"/([\w.-]+/[\w.-]+?)(?:\.git)?/?", url.path)
    if not (repository and url.hostname in ("github.com", "www.github.com") and url.scheme in ("http", "https")):
        return cache.download(key, lambda folder: _clone(location, commit, folder))
    token = url.password or url.username or os.environ.get("GITHUB_TOKEN")

    def fill(folder: Path) -> None:
        _save_github_archive(repository[1], commit, token, folder / _ARCHIVE, on_progress)

    return cache.download(key, fill) / _ARCHIVE


def clean_head(folder: Path) -> str | None:
    """The commit of a checkout, unless its files differ from that commit's."""
    if not (folder / ".git").exists() or not shutil.which("git"):
        return None
    status = _git("status", "--porcelain", folder=folder)
    head = _git("rev-parse", "HEAD", folder=folder)
    if status.returncode or head.returncode or status.stdout:
        return None
    return head.stdout.strip()


def _git(*arguments: str, folder: Path) -> subprocess.CompletedProcess[str]:
    env = {**os.environ, "GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"}
    return subprocess.run(["git", *arguments], cwd=folder, env=env, capture_output=True, text=True, errors="replace")


def _save_github_archive(
    repository: str, commit: str, token: str | None, archive: Path, on_progress: Callable[..., None]
) -> None:
    # The API serves private repositories, but allows only 60 requests an hour without a token.
    if token:
        url = f"{os.environ.get('GITHUB_API_URL', 'https://api.github.com')}/repos/{repository}/tarball/{commit}"
    else:
        url = f"{os.environ.get('GITHUB_SERVER_URL', 'https://github.com')}/{repository}/archive/{commit}.tar.gz"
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
    _git("init", "-q", folder=folder)
    done = _git("fetch", "-q", "--depth=1", "--", url, commit, folder=folder)
    if done.returncode:  # not every server hands out a commit by its id
        done = _git("fetch", "-q", "--", url, "+refs/*:refs/remotes/origin/*", folder=folder)
    if not done.returncode:
        done = _git("checkout", "-q", "--detach", commit, folder=folder)
    if done.returncode:
        raise Failed(f"cannot get commit {commit} of {url}: {' '.join(done.stderr.split())[:300]}")
    shutil.rmtree(folder / ".git")

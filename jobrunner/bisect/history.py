"""The revisions between a good one and a bad one."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, pairwise
from urllib.parse import urlsplit

from packaging.version import Version

from ..api import Failed
from ..base.errors import UserError
from ..sources import index, web
from ..sources.upstream import Upstream

Commit = tuple[str, list[str], str]  # its id, parents and subject


@dataclass(frozen=True)
class History:
    """`parents` has the bad revision and not the good one. `backwards`: the good one is the newer."""

    noun: str
    parents: dict[str, list[str]]
    subjects: dict[str, str]
    backwards: bool = False


def between(good: Upstream, bad: Upstream) -> History:
    if good.kind != bad.kind:
        raise UserError("--good and --bad must be two commits or two releases")
    try:
        if good.kind == "index":
            return _releases(good.location, good.pin, bad.pin)
        return _commits(good, bad)
    except Failed as error:
        raise UserError(f"cannot list the revisions of {good.location}: {error}") from None


def _releases(name: str, good: str, bad: str) -> History:
    low, high = sorted((Version(good), Version(bad)))
    if low == high:
        raise UserError("--good and --bad are the same release")
    inside = [pin for pin in index.releases(name) if low < Version(pin) < high and not Version(pin).is_prerelease]
    backwards = Version(good) == high
    line = [good, *(reversed(inside) if backwards else inside), bad]
    return History("release", {later: [earlier] for earlier, later in pairwise(line)}, {}, backwards)


def _commits(good: Upstream, bad: Upstream) -> History:
    url = urlsplit(good.location)
    repository = re.fullmatch(r"/([\w.-]+/[\w.-]+?)(?:\.git)?/?", url.path)
    if repository and url.hostname in ("github.com", "www.github.com") and url.scheme in ("http", "https"):
        token = url.password or url.username or os.environ.get("GITHUB_TOKEN")
        commits = list(_from_github(repository[1], good.pin, bad.pin, token))
    else:
        commits = list(_from_git(good.location, good.pin, bad.pin))
    if not any(good.pin in parents for _, parents, _ in commits):
        raise UserError(f"--good {good.pin} is not an ancestor of --bad {bad.pin}")
    return History("commit", {pin: parents for pin, parents, _ in commits}, {pin: title for pin, _, title in commits})


def _from_github(repository: str, good: str, bad: str, token: str | None) -> Iterator[Commit]:
    url = f"{os.environ.get('GITHUB_API_URL', 'https://api.github.com')}/repos/{repository}/compare/{good}...{bad}"
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    listed = 0
    for page in count(1):
        try:
            reply = web.get(f"{url}?per_page=100&page={page}", lambda response: response.json(), headers)
        except Failed as error:
            raise Failed(f"{error}; check both commits, and set GITHUB_TOKEN if it is private or limited") from None
        for commit in reply["commits"]:
            parents = [parent["sha"] for parent in commit["parents"]]
            yield commit["sha"], parents, commit["commit"]["message"].partition("\n")[0]
        listed += len(reply["commits"])
        if listed >= reply["total_commits"]:
            return
        if not reply["commits"]:
            raise Failed(f"GitHub listed only {listed} of {reply['total_commits']} commits; give a clone as --upstream")


def _from_git(url: str, good: str, bad: str) -> Iterator[Commit]:
    if not shutil.which("git"):
        raise Failed("it is not on GitHub, so it takes git, which is not installed")
    with tempfile.TemporaryDirectory() as clone:
        _git("clone", "--quiet", "--mirror", "--filter=tree:0", "--", url, clone)
        listing = _git("--git-dir", clone, "rev-list", "--format=%P%x00%s", f"{good}..{bad}")
    for pin, parents, subject in re.findall(r"^commit (\w+)\n(.*?)\0(.*)$", listing, re.MULTILINE):
        yield pin, parents.split(), subject


def _git(*arguments: str) -> str:
    env = {**os.environ, "GIT_TERMINAL_PROMPT": "0"}
    done = subprocess.run(["git", *arguments], env=env, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise Failed(" ".join(done.stderr.split())[-300:])
    return done.stdout

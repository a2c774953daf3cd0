"""The forms of `upstream`, and what pins each."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import unquote, urlsplit

_COMMIT = r"[0-9a-fA-F]{40}"
_NAME = r"[A-Za-z0-9][A-Za-z0-9._-]*"
_SUFFIX = r"-\d+|[-_.]?(?:alpha|a|beta|b|preview|pre|c|rc|post|rev|r|dev)(?:[-_.]?\d+)?"
_VERSION = rf"(?i:v?\d+(?:!\d+)?(?:\.\d+)*(?:{_SUFFIX}){{0,3}}(?:\+[a-z0-9]+(?:[-_.][a-z0-9]+)*)?)"
_EXTRAS = r"(?:\[([\w\s,.-]*)\])?"
ARCHIVES = (".whl", ".zip", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar")


@dataclass(frozen=True)
class Upstream:
    """`location` is a URL, a name on the index or an absolute path; `pin` a commit, a version or a sha256."""

    kind: Literal["git", "index", "url", "local"]
    location: str
    pin: str = ""
    subdirectory: str = ""
    extras: str = ""

    @property
    def spec(self) -> str:
        if self.kind == "index":
            extras = f"[{self.extras}]" if self.extras else ""
            return f"{self.location}{extras}=={self.pin}"
        if self.kind == "local":
            return self.location
        if self.kind == "git":
            base, joint = f"git+{self.location}@{self.pin}", "#"
        else:
            base, joint = f"{self.location}#sha256={self.pin}", "&"
        return f"{base}{joint}subdirectory={self.subdirectory}" if self.subdirectory else base

    @property
    def label(self) -> str:
        """The name of its results folder."""
        return Path(self.location).name if self.kind == "local" else self.pin

    def at(self, rev: str, package: str | None = None) -> "Upstream":
        """The same upstream at another commit or release. Raises ValueError."""
        is_commit = re.fullmatch(_COMMIT, rev)
        if is_commit and self.kind == "git":
            return Upstream("git", self.location, rev.lower(), self.subdirectory, self.extras)
        if is_commit and self.kind == "local" and Path(self.location, ".git").exists():
            return Upstream("git", Path(self.location).as_uri(), rev.lower(), extras=self.extras)
        name = self.location if self.kind == "index" else package
        if name and not is_commit and re.fullmatch(_VERSION, rev):
            return Upstream("index", name, rev, extras=self.extras)
        wanted = {
            "git": "a commit of 40 hex digits, or a release if the job names its `package`",
            "index": "a release such as 1.2.3",
        }.get(self.kind, "an upstream that is a git repository or a release")
        raise ValueError(f"'{rev}' cannot pin {self.spec}: that takes {wanted}")


def parse(spec: str, folder: Path) -> Upstream:
    """Relative paths start at `folder`. Raises ValueError."""
    spec, extras = spec.strip(), ""
    if named := re.fullmatch(rf"{_NAME}\s*{_EXTRAS}\s*@\s*([a-z+]+://.*)", spec):
        extras, spec = named[1] or "", named[2]
    if release := re.fullmatch(rf"({_NAME})\s*{_EXTRAS}\s*==\s*({_VERSION})", spec):
        return Upstream("index", release[1], release[3], extras=release[2] or "")
    if spec.startswith("file://"):
        spec = unquote(urlsplit(spec).path)
    if "://" in spec:
        return _remote(spec, extras)
    path = Path(os.path.normpath(folder / os.path.expanduser(spec)))
    if spec and (os.path.isdir(path) or (os.path.isfile(path) and path.name.endswith(ARCHIVES))):
        return Upstream("local", str(path), extras=extras)
    if re.fullmatch(rf"{_NAME}\s*{_EXTRAS}\s*([<>=~!].*)?", spec) and not spec.endswith(ARCHIVES):
        raise ValueError(f"'{spec}' is neither a folder here nor pinned; write name==version")
    raise ValueError(f"there is no folder, archive or wheel at {path}")


def _remote(spec: str, extras: str) -> Upstream:
    url, _, fragment = spec.partition("#")
    options = dict(option.partition("=")[::2] for option in fragment.split("&"))
    subdirectory = options.get("subdirectory", "")
    if Path(subdirectory).is_absolute() or ".." in Path(subdirectory).parts:
        raise ValueError(f"subdirectory '{subdirectory}' is outside the source tree")
    if url.startswith("git+"):
        if not re.match(r"git\+(https?|ssh|git|file)://", url):
            raise ValueError(f"'{url}' is not a git URL; write git+https://host/owner/name@<commit>")
        location, _, commit = url[4:].rpartition("@")
        if not re.fullmatch(_COMMIT, commit):
            found = f"'{commit}' can move" if "@" in urlsplit(url).path else "it names no commit"
            raise ValueError(f"the upstream is not pinned: {found}; end it with @ and a commit of 40 hex digits")
        return Upstream("git", location, commit.lower(), subdirectory, extras)
    if not url.startswith(("http://", "https://")) or not urlsplit(url).path.endswith(ARCHIVES):
        raise ValueError(f"'{url}' is not an archive or a wheel; for a repository write git+URL@<commit>")
    if not re.fullmatch(r"[0-9a-fA-F]{64}", options.get("sha256", "")):
        raise ValueError(f"'{url}' is not pinned; end it with #sha256= and 64 hex digits")
    return Upstream("url", url, options["sha256"].lower(), subdirectory, extras)

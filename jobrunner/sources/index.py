"""Releases on the package index, found through the user's own pip settings.

pip itself would build an sdist's metadata just to download it, which is slow and can fail.
"""

import ast
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urljoin, urlsplit

from packaging.tags import sys_tags
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from ..api import Failed
from . import web


@dataclass(frozen=True)
class Link:
    url: str
    sha256: str
    yanked: bool

    @property
    def filename(self) -> str:
        return Path(unquote(urlsplit(self.url).path)).name


@cache
def settings() -> dict[str, str]:
    listing = subprocess.run([sys.executable, "-m", "pip", "config", "list"], capture_output=True, text=True).stdout
    pairs = dict(line.split("=", 1) for line in listing.splitlines() if "=" in line)
    return {
        key.partition(".")[2]: ast.literal_eval(value)
        for section in ("global.", "install.", ":env:.")
        for key, value in pairs.items()
        if key.startswith(section)
    }


def verify(url: str) -> str | bool:
    parts, trusted = urlsplit(url), settings().get("trusted-host", "").split()
    return False if {parts.hostname, parts.netloc} & set(trusted) else settings().get("cert", True)


def pages(name: str) -> list[str]:
    from pip._internal.models.index import PyPI

    chosen = settings()
    indexes = [chosen.get("index-url", PyPI.simple_url), *chosen.get("extra-index-url", "").split()]
    if chosen.get("no-index", "").lower() in ("1", "true", "yes", "on"):
        indexes = []
    return [
        *chosen.get("find-links", "").split(),
        *(f"{url.rstrip('/')}/{canonicalize_name(name)}/" for url in indexes),
    ]


class _Anchors(HTMLParser):
    def __init__(self, base: str, page: str) -> None:
        super().__init__()
        self.base = base
        self.links: list[Link] = []
        self.feed(page)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a" and (href := dict(attrs).get("href")):
            url, _, fragment = urljoin(self.base, href).partition("#")
            self.links.append(Link(url, fragment.partition("sha256=")[2], "data-yanked" in dict(attrs)))


def local_path(url: str) -> Path | None:
    return None if url.startswith(("http://", "https://")) else Path(unquote(url.removeprefix("file://"))).expanduser()


def _links(page: str) -> list[Link]:
    if path := local_path(page):
        listing = path / "index.html" if path.is_dir() else path
        if listing.is_file():
            return _Anchors(listing.absolute().as_uri(), listing.read_text()).links
        return [Link(file.absolute().as_uri(), "", False) for file in sorted(path.glob("*"))]
    with suppress(web.NotFound):
        return web.get(page, lambda reply: _Anchors(reply.url, reply.text).links, {"Accept": "text/html"}, verify(page))
    return []


def files(name: str) -> Iterator[tuple[Version, Link]]:
    for page in pages(name):
        for link in _links(page):
            with suppress(ValueError):  # some other file
                parse = parse_wheel_filename if link.filename.endswith(".whl") else parse_sdist_filename
                found, version = parse(link.filename)[:2]
                if found == canonicalize_name(name):
                    yield version, link


def fits_this_machine(link: Link) -> bool:
    return link.filename.endswith(".whl") and not parse_wheel_filename(link.filename)[3].isdisjoint(sys_tags())


def releases(name: str) -> list[str]:
    """Oldest first, without yanked ones."""
    versions = sorted({version for version, link in files(name) if not link.yanked})
    if not versions:
        raise Failed(f"the package index has no releases of {name}")
    return list(map(str, versions))

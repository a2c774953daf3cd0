"""Files on the Hugging Face Hub. Run as a module, it fetches them ahead of the stage that needs them."""

import re
import sys
from contextlib import suppress
from pathlib import Path

from ..api import Failed
from ..base import digests, machine
from . import cache

_SHA256 = "[0-9a-f]{64}"
_URL = re.compile(rf"hf://(?:(dataset|space)s/)?([\w.-]+/[\w.-]+)@([^/]+)/([^#]+)(?:#sha256=({_SHA256}))?")


def parse(url: str) -> re.Match[str]:
    """Raises ValueError."""
    if not (found := _URL.fullmatch(url)):
        raise ValueError(f"'{url}' should be hf://datasets/<owner>/<name>@<revision>/<file>, then optionally #sha256=…")
    return found


def download(url: str) -> Path:
    """The file, checked against the sha256 that the hub announced for it and the one that the address pins."""
    from huggingface_hub import hf_hub_download

    kind, repo, revision, name, pinned = parse(url).groups()
    folder = machine.cache_folder() / "hub"
    cache.mark_used(folder)
    try:
        path = Path(hf_hub_download(repo, name, repo_type=kind, revision=revision, cache_dir=folder))
    except Exception as error:  # the client raises its own errors, its HTTP library's and OSError
        raise Failed(f"cannot download {url}: {' '.join(str(error).split())[:400]}") from None
    announced = _announced_sha256(path)
    expected = announced or pinned
    if not expected:
        return path
    found = digests.of_file(path)
    if found != expected:
        _discard(path)
        raise Failed(f"{url} has sha256 {found}, not {expected}; the download was discarded")
    if pinned and found != pinned:  # the file is sound, and another job may be reading it
        raise Failed(f"{url} has sha256 {found}, not {pinned}; the hub agrees, so check the revision and the pin")
    return path


def _announced_sha256(path: Path) -> str | None:
    """The client links a large file to `blobs/<the announced sha256>`, but never verifies it.

    Only this first link counts. That of a Xet file leads on to a file named by its Xet hash, which looks the same.
    """
    if path.is_symlink() and re.fullmatch(_SHA256, path.readlink().name):
        return path.readlink().name
    return None


def _discard(path: Path) -> None:
    """With every link on the way, or the client would find the same bytes again."""
    if path.is_symlink():
        _discard(path.parent / path.readlink())
    path.unlink(missing_ok=True)


if __name__ == "__main__":
    for wanted in sys.argv[1:]:
        with suppress(Failed, ValueError):
            download(wanted)

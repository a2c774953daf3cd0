"""Files on the Hugging Face Hub. Run as a module, it fetches them ahead of the stage that needs them."""

import re
import sys
from contextlib import suppress
from pathlib import Path

from ..api import Failed
from ..base import digests, machine

_URL = re.compile(r"hf://(?:(dataset|space)s/)?([\w.-]+/[\w.-]+)@([^/]+)/([^#]+)(?:#sha256=([0-9a-f]{64}))?")


def parse(url: str) -> re.Match[str]:
    """Raises ValueError."""
    if not (found := _URL.fullmatch(url)):
        raise ValueError(f"'{url}' should be hf://datasets/<owner>/<name>@<revision>/<file>, then optionally #sha256=…")
    return found


def download(url: str) -> Path:
    from huggingface_hub import hf_hub_download

    kind, repo, revision, name, pinned = parse(url).groups()
    try:
        cache = machine.cache_folder() / "hub"
        path = Path(hf_hub_download(repo, name, repo_type=kind, revision=revision, cache_dir=cache))
    except Exception as error:  # the client raises its own errors, its HTTP library's and OSError
        raise Failed(f"cannot download {url}: {' '.join(str(error).split())[:400]}") from None
    # The client names a large file's blob after the sha256 that the hub announced, but never verifies it.
    blob = path.resolve()
    expected = pinned or (blob.name if len(blob.name) == 64 and blob != path else None)
    if expected and (found := digests.of_file(path)) != expected:
        blob.unlink()
        path.unlink(missing_ok=True)
        raise Failed(f"{url} has sha256 {found}, not {expected}; the download was discarded")
    return path


if __name__ == "__main__":
    for wanted in sys.argv[1:]:
        with suppress(Failed, ValueError):
            download(wanted)

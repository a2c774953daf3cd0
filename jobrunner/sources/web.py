"""HTTP with timeouts and retries."""

import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import requests

from ..api import Failed
from ..base import digests, limits

T = TypeVar("T")
_TRIES = 5
_TIMEOUTS = (15, 60)
_LONGEST_WAIT = 60
_WORTH_ANOTHER_TRY = (408, 429, 500, 502, 503, 504)


class NotFound(Failed):
    pass


def without_credentials(text: str) -> str:
    return re.sub(r"://[^/\s]*@", "://", text)


def get(url: str, read: Callable[[requests.Response], T], headers: dict[str, str] | None = None) -> T:
    """`read` is inside the retries, as urllib3's own do not cover a connection cut in the body."""
    for attempt in range(_TRIES):
        pause = 0.25 * 2**attempt
        try:
            with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUTS) as response:
                if response.ok:
                    return read(response)
                trouble = f"HTTP {response.status_code} {response.reason}"
                if response.status_code == 404:
                    raise NotFound(f"cannot download {url}: {trouble}")
                if response.status_code not in _WORTH_ANOTHER_TRY:
                    raise Failed(f"cannot download {url}: {trouble}")
                retry_after = response.headers.get("Retry-After", "")
                if retry_after.isdecimal():
                    pause = min(int(retry_after), _LONGEST_WAIT)
        except requests.RequestException as error:
            print(error)
            was_cut = isinstance(error, requests.exceptions.ChunkedEncodingError)
            trouble = "the connection was cut" if was_cut else type(error).__name__
        if attempt < _TRIES - 1:
            print(f"{url}: {trouble}; trying again in {pause:g}s")
            time.sleep(pause)
    raise Failed(f"cannot download {url}: {trouble}, after {_TRIES} tries")


def save(
    url: str,
    target: Path,
    sha256: str = "",
    *,
    headers: dict[str, str] | None = None,
    on_progress: Callable[..., None] = lambda **_: None,
) -> None:
    def write(response: requests.Response) -> None:
        with target.open("wb") as file:
            for chunk in response.iter_content(1 << 20):
                file.write(chunk)
                on_progress(downloaded_mib=file.tell() >> 20)
                if file.tell() > limits.ARCHIVE_BYTES:
                    raise Failed(f"{url} is larger than the limit of {limits.ARCHIVE_BYTES >> 30} GiB")

    # As stored: some servers label a .tar.gz as gzip-encoded, and a hash is of the file's own bytes.
    get(url, write, {"Accept-Encoding": "identity", **(headers or {})})
    if sha256 and (found := digests.of_file(target)) != sha256:
        raise Failed(f"{url} has sha256 {found}, not the pinned {sha256}")

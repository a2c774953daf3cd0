"""A second copy of the results, carried by the job's log."""

import base64
import hashlib
import re
from collections.abc import Iterable, Iterator

MARK = "@@jobrunner-results"
# A multiple of 3, and short enough that no log driver splits the line (Docker's does at 16 KiB).
_BYTES_PER_LINE = 9 << 10


def encode(name: str, content: bytes) -> Iterator[str]:
    digest = hashlib.sha256(content).hexdigest()
    starts = range(0, max(1, len(content)), _BYTES_PER_LINE)
    for number, start in enumerate(starts, 1):
        part = base64.b64encode(content[start : start + _BYTES_PER_LINE]).decode()
        yield f"{MARK} {name} {digest} {number}/{len(starts)} <{part}>"


def decode(name: str, lines: Iterable[str]) -> bytes | None:
    """The last whole copy. Lines may come twice, out of order, or with a host's prefix."""
    pattern = re.compile(rf"{MARK} {re.escape(name)} ([0-9a-f]{{64}}) (\d{{1,9}})/\d+ <([A-Za-z0-9+/=]*)>")
    copies: dict[str, dict[int, str]] = {}
    for found in filter(None, map(pattern.search, lines)):
        copies.setdefault(found[1], {})[int(found[2])] = found[3]
    for digest, parts in reversed(copies.items()):
        try:
            content = b"".join(base64.b64decode(part) for _, part in sorted(parts.items()))
        except ValueError:
            continue
        if hashlib.sha256(content).hexdigest() == digest:
            return content
    return None

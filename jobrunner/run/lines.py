"""Reading a stage's reports line by line, from a pipe or from a file that is still being written."""

import math
from collections.abc import Callable
from pathlib import Path

from ..base import limits


class Lines:
    """Splits chunks into lines. Only lines with `prefix` are kept, so other output costs no memory."""

    def __init__(self, take: Callable[[bytes], None], prefix: bytes = b"") -> None:
        self._take, self._prefix, self._rest, self._overlong = take, prefix, b"", False

    def feed(self, chunk: bytes) -> None:
        if self._overlong:
            _, newline, chunk = chunk.partition(b"\n")
            self._overlong = not newline
        *lines, self._rest = (self._rest + chunk).split(b"\n")
        if self._prefix and self._prefix not in self._rest:
            self._rest = self._rest[-len(self._prefix) :]
        if len(self._rest) > limits.REPORT_LINE_BYTES:
            lines, self._rest, self._overlong = [*lines, self._rest], b"", True
        for line in lines:
            # Anywhere in the line: loggers and progress bars put their own text first.
            body = line.partition(self._prefix)[2] if self._prefix else line
            if body.strip():
                self._take(body)

    def flush(self) -> None:
        self.feed(b"\n")


class Tail:
    """Follows a file that a stage appends to, and may replace or truncate."""

    def __init__(self, path: Path, take: Callable[[bytes], None]) -> None:
        self.path, self.lines = path, Lines(take)
        self._offset, self._last = 0, b""

    def read(self, most: float = math.inf) -> bool:
        """Returns whether there was anything new."""
        try:
            file = self.path.open("rb")
        except OSError:
            return False
        with file:
            file.seek(self._offset - len(self._last))
            if file.read(len(self._last)) != self._last:  # rewritten with > instead of >>
                self.lines.flush()
                self._offset, self._last = file.seek(0), b""
            start = self._offset
            while self._offset - start < most and (chunk := file.read(1 << 16)):
                self._offset += len(chunk)
                self._last = (self._last + chunk)[-(1 << 16) :]
                self.lines.feed(chunk)
        return self._offset > start

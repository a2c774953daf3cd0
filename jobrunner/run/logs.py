"""A stage's output on its way to disk."""

import time
from collections.abc import Callable
from pathlib import Path

from ..base import limits
from ..base.errors import StorageError
from ..base.redact import Redactor, Stream
from ..records.store import saving


class AppendedFile:
    """Made at the first write. A failed write is kept in `error`, so that the stage can be stopped in order."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.error: StorageError | None = None

    def write(self, data: bytes) -> None:
        if self.error:
            return
        try:
            with saving(self.path), self.path.open("ab") as file:
                file.write(data)
        except StorageError as error:
            self.error = error


class Log(AppendedFile):
    def __init__(self, path: Path, redactor: Redactor, listener: Callable[[bytes], None] | None = None) -> None:
        super().__init__(path)
        self.last_output = time.monotonic()
        self._stream, self._listener, self._tail = Stream(redactor), listener, b""
        self.write(b"")

    def feed(self, chunk: bytes) -> None:
        self.last_output = time.monotonic()
        if self._listener:
            self._listener(chunk)
        self._keep(self._stream.feed(chunk))

    def flush(self) -> None:
        self._keep(self._stream.flush())

    def tail(self) -> str:
        return last_text(self._tail)

    def _keep(self, data: bytes) -> None:
        if data:
            self._tail = (self._tail + data)[-limits.STDERR_BYTES :]
            self.write(data)


def last_text(data: bytes) -> str:
    """Cut after decoding, as a byte that is not UTF-8 grows to three."""
    return data.decode(errors="replace").encode()[-limits.STDERR_BYTES :].decode(errors="ignore")

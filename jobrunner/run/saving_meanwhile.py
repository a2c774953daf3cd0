"""Saving a running stage's state whenever it changes, without spending much of the time on that."""

import time
from collections.abc import Callable
from contextlib import suppress

from ..base.errors import StorageError

_SHARE_OF_TIME = 0.02


class Saver:
    """`version` is cheap, and changes when there is something new to `save`."""

    def __init__(self, version: Callable[[], object], save: Callable[[], None], *, saved: object) -> None:
        self._version, self._save, self._saved = version, save, saved
        self._not_before = 0.0

    def save_if_due(self) -> None:
        began = time.monotonic()
        if began < self._not_before or self._version() == self._saved:
            return
        self._saved = self._version()
        with suppress(OSError, StorageError):  # the logs report a full disk
            self._save()
        self._not_before = began + (time.monotonic() - began) / _SHARE_OF_TIME

"""Where a command's recorded calls wait to hear whether they go on or stop. Both sides, as files in one folder."""

import os
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal

#: The best place to stop is a main thread's call. Any other serves only if no such call comes.
Place = Literal["best", "other"]
_POLL_SECONDS = 0.01


class Gate:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._signs = {place: str(folder / f"hold-{place}") for place in ("best", "other")}

    def hold(self, *places: Place) -> None:
        """From now on calls wait at these places, and at no others."""
        for place, sign in self._signs.items():
            if place in places:
                Path(sign).touch()
            else:
                Path(sign).unlink(missing_ok=True)

    def waiting(self) -> dict[Path, int]:
        """The ticket of each call that waits, and its process."""
        return {ticket: int(ticket.name.partition("-")[0]) for ticket in self.folder.glob("*.waiting")}

    def let_go_on(self, ticket: Path) -> None:
        ticket.unlink()

    def tell_to_stop(self, ticket: Path) -> None:
        ticket.rename(ticket.with_suffix(".stop"))

    def is_holding(self, place: Place) -> bool:
        return os.access(self._signs[place], os.F_OK)

    def must_stop(self) -> bool:
        """Waits for the answer."""
        ticket = self.folder / f"{os.getpid()}-{threading.get_ident()}.waiting"
        with suppress(OSError):  # it may go on, or the scan has ended
            ticket.touch()
            while ticket.exists():
                time.sleep(_POLL_SECONDS)
            ticket.with_suffix(".stop").unlink()
            return True
        return False

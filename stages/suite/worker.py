"""A forked pytest session that runs the tests which it is handed."""

from dataclasses import dataclass

import pytest

from ..internals import triton_sharing
from ..shared.pool import Channel
from .messages import Collection, Trouble
from .session import Reporter, Setup, run_pytest


@dataclass(frozen=True)
class Turn:
    """One test. pytest must know the `following` one, to keep the fixtures that they share alive.

    A worker's first turn has no test: it only collects.
    """

    name: str | None = None
    following: str | None = None
    is_under_load: bool = False


class _Loop(Reporter):
    def __init__(self, setup: Setup, channel: Channel[Turn]) -> None:
        super().__init__(setup, channel.send)
        self._channel = channel
        self._items: dict[str | None, pytest.Item] = {}

    def on_collected(self, session: pytest.Session, collected: Collection) -> None:
        self._items = dict(zip(collected.names, session.items, strict=True))

    @pytest.hookimpl(specname="pytest_runtestloop", tryfirst=True)
    def pytest_take_turns(self, session: pytest.Session) -> bool:
        for turn in self._channel:
            if turn.name is None:
                continue
            if turn.is_under_load:
                triton_sharing.share()
            else:
                triton_sharing.tune_quickly()
            item = self._items[turn.name]
            self.names[id(item)].append(turn.name)
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=self._items.get(turn.following))
            if session.shouldfail or session.shouldstop:
                self.send(Trouble("session", f"the suite stopped itself: {session.shouldfail or session.shouldstop}"))
                break
        return True


def work(setup: Setup, channel: Channel[Turn]) -> int:
    return run_pytest(setup, _Loop(setup, channel))

"""Seeding torch, and handing over its random state wherever a module is entered or left."""

from typing import Any

import torch

from ...internals.diverting import copy_of, divert
from ..observations import Report
from ..plan import SEED
from ..tape import SCRIPT, Key, RandomState
from .sides import Recorder, Side
from .store import memory_of


def _state() -> RandomState:
    states = {"cpu": torch.get_rng_state()}
    if torch.cuda.is_initialized():
        states["cuda"] = torch.cuda.get_rng_state()
    return {device: bytes(memory_of(state)) for device, state in states.items()}


def restore(state: RandomState) -> None:
    for device, raw in state.items():
        values = torch.frombuffer(bytearray(raw), dtype=torch.uint8)
        if device == "cpu":
            torch.set_rng_state(values)
        elif torch.cuda.is_initialized():
            torch.cuda.set_rng_state(values)


def _has_drawn(now: RandomState, before: RandomState) -> bool:
    return any(now[device] != before[device] for device in now.keys() & before.keys())


def seed(report: Report) -> None:
    """And notes if the script then sets a seed of its own."""
    manual_seed = copy_of(torch.manual_seed)

    def note(original: Any, args: Any, kwargs: Any) -> Any:
        report.seeds_itself = True
        return original(*args, **kwargs)

    divert(torch.manual_seed, note)
    divert(torch.seed, lambda *_: manual_seed(SEED).initial_seed())
    manual_seed(SEED)


class Randomness:
    def __init__(self, side: Side) -> None:
        self._side = side
        self._ours: RandomState = {}
        self._theirs: RandomState = {}

    def exchange(self, key: Key, owner: str | None) -> None:
        """`owner` is the module whose code has run since the last time, if that is known."""
        side, ours = self._side, _state()
        if isinstance(side, Recorder):
            self._ours = self._ours if ours == self._ours else ours  # one object, which is stored once
            side.tape.random.setdefault(key, self._ours)
        elif side.plan.role != "free" and (theirs := side.tape.random.get(key)):
            if _has_drawn(ours, theirs):
                if owner == SCRIPT or (owner and _has_drawn(ours, self._ours) and _has_drawn(theirs, self._theirs)):
                    side.report.drew_differently.add(owner)
                restore(theirs)
                ours = _state()
            self._ours, self._theirs = ours, theirs

"""An optimizer's step: it is handed a's weights and gradients, so the update is its own doing."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ...checker.faults import locations
from ..observations import Place
from ..tape import SCRIPT, Key
from . import difference
from .follower import Follower
from .matching import Piece
from .sides import Side
from .store import is_ordinary
from .weights import Weights

_Options = dict[str, tuple[float, ...] | None]


def _when(update: int) -> tuple[int, ...]:
    """Longer than the `when` of a weight that is handed over at a call."""
    return update, 0, 0


def _weights_of(optimizer: Any) -> Iterator[tuple[Tensor, dict[str, Any]]]:
    return ((weight, group) for group in optimizer.param_groups for weight in group["params"] if is_ordinary(weight))


def is_skipped(optimizer: Any) -> bool:
    """GradScaler leaves it to a fused optimizer to skip a step that has overflowed."""
    return bool(getattr(optimizer, "found_inf", False))


class Updates:
    """They are counted for each weight, so the sides may divide their weights among optimizers differently."""

    def __init__(self, side: Side, weights: Weights) -> None:
        self._side, self._weights = side, weights
        self._counts: Counter[str | None] = Counter()
        self._measured = {key.owner for key in side.plan.measured if key.kind in ("gradient", "update")}
        #: All the updates of weights that had a gradient.
        self.moved = 0

    def count(self, optimizer: Any) -> int:
        return max((self._counts[self._weights.name_of.get(weight)] for weight, _ in _weights_of(optimizer)), default=0)

    @torch.no_grad()
    def before(self, optimizer: Any) -> None:
        """Whatever differs in the gradients now, and did not after the backward pass, the script has done."""
        side, location = self._side, locations.of_frame(locations.calling_frame())
        scale = getattr(optimizer, "grad_scale", None)  # GradScaler's, which a fused optimizer removes itself
        for weight, _ in _weights_of(optimizer):
            name = self._weights.named(weight)
            if side.plan.role in ("perturb", "free") and name not in self._measured:
                continue
            when = _when(self._counts[name])
            self._weights.synchronise({name: weight}, when, is_perturbed=False)
            place = self._weights.place(name, "backward", "the gradient of `{name}` given to the optimizer")
            place = replace(place, phase="update", module=SCRIPT, location=location)
            if weight.grad is None or not is_ordinary(weight.grad):
                continue
            for piece in self._weights.pieces[name]:
                own, unit = piece.of(weight.grad), side.plan.gradient_units.get(piece.name, 0)
                unscaled = own if scale is None else own / scale
                value = side.exchange(Key("gradient", piece.name, when=when), unscaled, place, unit, piece.theirs)
                if value is not unscaled:
                    own.data.copy_(value if scale is None else value * scale)

    @torch.no_grad()
    def after(self, optimizer: Any) -> None:
        side, kind = self._side, type(optimizer).__name__
        location = locations.of_frame(locations.calling_frame())
        side.report.optimizers += [] if kind in side.report.optimizers else [kind]
        for weight, group in _weights_of(optimizer):
            name = self._weights.named(weight)
            options = {option: _numbers(group.get(option)) for option in optimizer.defaults}
            place = replace(self._weights.place(name, "update", "the update of `{name}`"), location=location)
            for piece in self._weights.pieces.get(name, ()):
                key = Key("update", piece.name, when=_when(self._counts[name]))
                if not isinstance(side, Follower):
                    side.exchange(key, weight, None)
                    side.tape.options[key] = kind, options
                elif key in side.tape.values and side.plan.role != "free":
                    own, mismatch = piece.of(weight), _other_options(side.tape.options[key], kind, options)
                    if not side.measures(key) or _compare(side, key, piece, own, place, mismatch):
                        own.data.copy_(side.read(key, piece.theirs, own.device))
                    self._weights.note_handed(name, piece, own, side.tape.values[key])
                elif key not in side.tape.values and weight.grad is not None:
                    side.observe_mismatch(key, place, f"only b updates `{piece.name}`")
            self._counts[name] += 1
            self.moved += weight.grad is not None

    def note_missing(self) -> None:
        """When the run has ended. Side a updated these weights, and no optimizer here did."""
        if not (isinstance(self._side, Follower) and self.moved):
            return
        for name, pieces in self._weights.pieces.items():
            for piece in [] if self._counts[name] else pieces:
                if Key("gradient", piece.name, when=_when(0)) in self._side.tape.values:
                    key, place = Key("update", piece.name, when=_when(0)), self._weights.place(name, "update", "")
                    self._side.observe_mismatch(key, replace(place, step=0), f"only a updates `{piece.name}`")


def _compare(side: Follower, key: Key, piece: Piece, own: Tensor, place: Place, mismatch: str) -> bool:
    """Whether they differ at all."""
    theirs = side.read(key, piece.theirs, own.device)

    def before() -> Tensor:
        return side.read(key._replace(kind="weight"), piece.theirs, own.device)

    found = difference.of_update(own, theirs, before, has_floor=side.plan.role == "follow")
    side.observe(key, replace(place, unit=difference.unit_of(own.dtype, theirs.dtype)), found, mismatch=mismatch)
    return bool(found.whole) or own.dtype != theirs.dtype


def _numbers(option: Any) -> tuple[float, ...] | None:
    items = option if isinstance(option, tuple | list) else [option]
    items = [item.item() if isinstance(item, Tensor) and item.numel() == 1 else item for item in items]
    if all(isinstance(item, int | float) and not isinstance(item, bool) for item in items):
        return tuple(float(f"{item:.6g}") for item in items)
    return None


def _other_options(theirs: tuple[str, _Options], kind: str, ours: _Options) -> str:
    """In 16 bits, or while the rate is still 0, the weights would not show these."""

    def shown(numbers: tuple[float, ...]) -> str:
        return ", ".join(f"{number:g}" for number in numbers)

    their_kind, their_options = theirs
    return "; ".join(
        f"`{option}` is {shown(other)} in a, and {shown(value)} in b"
        for option, value in ours.items()
        if kind == their_kind and value and (other := their_options.get(option)) and other != value
    )

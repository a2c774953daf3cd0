"""Weights and buffers, and the weights' gradients: recorded in side a, and compared and replaced in later runs."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache

import torch
from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from ..observations import Phase, Place
from ..tape import SCRIPT, Key, Stored, modules_around
from . import difference
from .calls import Calls
from .follower import Follower
from .matching import Piece
from .names import Names
from .sides import Side
from .store import checksum, dtype_of, is_ordinary

# After a backward pass only this many random projections of each row of a gradient are kept: there may be many passes
# in a step. The optimizer's step gets the whole gradient.
_PROJECTIONS, _ROWS_AT_ONCE = 16, 4096


class Weights:
    """A weight's name is its module's, a dot and its attribute."""

    def __init__(self, side: Side, names: Names, calls: Calls) -> None:
        self._side, self._names, self._calls = side, names, calls
        self.name_of = WeakIdKeyDictionary()
        #: What each is on the tape.
        self.pieces: dict[str, list[Piece]] = {}
        #: The other modules that hold it.
        self._sharers: dict[str, set[str]] = {}
        #: What each piece was last given, by how much that was perturbed, and its checksum then.
        self._last: dict[tuple[str, str], tuple[Stored, float, int]] = {}
        self._synchronised: set[tuple[str, tuple[int, int]]] = set()
        self._free_tensors = 0

    def named(self, weight: Tensor) -> str:
        """One that an optimizer has and no module holds is named by its turn."""
        if weight not in self.name_of:
            self._free_tensors += 1
            self.name_of[weight] = f"{SCRIPT}.tensor {self._free_tensors}"
        name: str = self.name_of[weight]
        return name

    def _held_by(self, module: nn.Module) -> Iterator[tuple[str, Tensor]]:
        for part in module.modules():
            own = [*part.named_parameters(recurse=False), *part.named_buffers(recurse=False)]
            for attribute, tensor in own if (owner := self._names.of(part)) else ():
                name = self.name_of.setdefault(tensor, f"{owner}.{attribute}")
                if name != f"{owner}.{attribute}":
                    self._sharers.setdefault(name, set()).add(owner)
                elif is_ordinary(tensor):
                    yield name, tensor
                elif not nn.parameter.is_lazy(tensor):
                    self._side.report.gaps[f"the weights of {type(part).__name__}"] = "they are no ordinary tensors"

    @torch.no_grad()
    def before_call(self, root: nn.Module) -> None:
        """Once between two backward passes or updates."""
        if (self._names.of(root), self._calls.epoch) not in self._synchronised:
            self._synchronised.add((self._names.of(root), self._calls.epoch))
            self.synchronise(dict(self._held_by(root)), self._calls.epoch, is_perturbed=True)

    @torch.no_grad()
    def after_call(self, module: nn.Module, number: int) -> None:
        """A forward pass may keep statistics."""
        for name, buffer in self._held_by(module):
            if not isinstance(buffer, nn.Parameter) and name in self.pieces:
                self._hand_over(name, buffer, (number,), self.place(name, "forward", "its `{path}`"), is_perturbed=True)

    def synchronise(self, tensors: Mapping[str, Tensor], when: tuple[int, ...], *, is_perturbed: bool) -> None:
        """A weight that differs now, and did not before, the script has changed."""
        new = {name: tensor for name, tensor in tensors.items() if name not in self.pieces}
        self.pieces |= self._side.meet_weights(new) if new else {}
        for name, tensor in tensors.items():
            if name in new:
                place = self.place(name, "weights", "its `{path}`")
            else:
                place = replace(self.place(name, "update", "`{name}`"), module=SCRIPT)
            self._hand_over(name, tensor, when, place, is_perturbed=is_perturbed)
        torch.clear_autocast_cache()

    def place(self, name: str, phase: Phase, words: str) -> Place:
        """In a pass, a module that is never called itself is part of the one around it."""
        their_name = self.pieces[name][0].name if self.pieces.get(name) else name
        modules, called, partners = modules_around(their_name), self._calls.called, self._side.report.partners
        is_in_a_pass = phase in ("forward", "backward")
        if is_in_a_pass:
            modules = [*filter(called.__contains__, modules), SCRIPT]
        active = called.get(modules[0])
        return Place(
            self._calls.epoch[0],
            phase,
            modules[0],
            words.format(name=their_name, path=their_name.removeprefix(f"{modules[0]}.")),
            active.definition if active and is_in_a_pass else None,
            sharers=(*modules, *(partners.get(each, each) for each in self._sharers.get(name, ()))),
            unit=self._calls.unit_in(active) if is_in_a_pass else 0,
        )

    def _hand_over(self, name: str, tensor: Tensor, when: tuple[int, ...], place: Place, *, is_perturbed: bool) -> None:
        side, is_buffer = self._side, _is_buffer(tensor)
        for piece in self.pieces.get(name, ()) if side.plan.role != "free" else ():
            key, own = Key("weight", piece.name, when=when), piece.of(tensor)
            stored, unit = side.tape.values.get(key), side.plan.units.get(piece.name, 0) if is_perturbed else 0
            if is_buffer:  # a table is as exact as its dtype lets it be
                unit = min(unit, difference.unit_of(torch.float32)) if tensor.element_size() >= 4 else 0
            if stored and self._last.get((name, piece.name)) == (stored, unit, checksum(own)):
                continue
            value = side.exchange(key, own, place, unit, piece.theirs)
            if stored:
                if value is not own and not (is_buffer and _is_rounded(own, stored, value)):
                    own.data.copy_(value)
                self.note_handed(name, piece, own, stored, unit)

    def note_handed(self, name: str, piece: Piece, own: Tensor, stored: Stored, unit: float = 0) -> None:
        self._last[name, piece.name] = stored, unit, checksum(own)

    def load_into(self, twin: nn.Module, module: nn.Module) -> None:
        """Gives a copy of the module the weights that b was handed at this point, which nothing has perturbed."""
        copies, originals = ([*each.parameters(), *each.buffers()] for each in (twin, module))
        for copied, weight in zip(copies, originals, strict=True):
            for piece in self.pieces.get(self.name_of.get(weight), ()):
                stored = self._side.tape.values[Key("weight", piece.name, when=self._calls.epoch)]
                value = self._side.store.read(stored, copied.device)[piece.theirs]
                if not (_is_buffer(weight) and _is_rounded(piece.of(copied), stored, value)):
                    copied.data[piece.ours] = value

    @torch.no_grad()
    def after_backward(self) -> None:
        side = self._side
        for weight, name in list(self.name_of.items()):
            for piece in self.pieces.get(name, ()):
                key = Key("projection", piece.name, when=self._calls.epoch)
                if isinstance(side, Follower) and not side.measures(key):
                    continue
                place = self.place(name, "backward", "the gradient of its `{path}`")
                place = replace(place, unit=max(place.unit, difference.unit_of(weight.dtype)))
                gradient = weight.grad if weight.is_leaf else None
                ours = None if gradient is None else _projected(piece.of(gradient.to_dense()))
                if isinstance(side, Follower) and (ours is None) == (key in side.tape.values):
                    side.observe_absence(key, place, ours)
                elif ours is not None:
                    side.exchange(key, ours, place, rows=piece.theirs)


def _is_buffer(tensor: Tensor) -> bool:
    return not isinstance(tensor, nn.Parameter) and not tensor.requires_grad


def _is_rounded(own: Tensor, stored: Stored, value: Tensor) -> bool:
    """Whether a holds our table in a narrower dtype. What that does to the module's results is then its doing."""
    return dtype_of(stored) != own.dtype and torch.equal(own.to(dtype_of(stored)), value.to(dtype_of(stored)))


@cache
def _signs(width: int, device: torch.device, dtype: torch.dtype) -> Tensor:
    bits = torch.randint(2, (width, _PROJECTIONS), generator=torch.Generator().manual_seed(0), device="cpu")
    return (2 * bits - 1).to(device, dtype)


def _projected(gradient: Tensor) -> Tensor:
    if gradient.ndim < 2 or gradient.shape[1:].numel() <= _PROJECTIONS or gradient.is_complex():
        return gradient
    flat = gradient.flatten(1)
    wide = torch.float64 if flat.is_cuda else torch.float32  # a GPU might use TF32
    with torch.autocast(flat.device.type, enabled=False):
        parts = [part.to(wide) @ _signs(flat.shape[1], flat.device, wide) for part in flat.split(_ROWS_AT_ONCE)]
    return torch.cat(parts).float()

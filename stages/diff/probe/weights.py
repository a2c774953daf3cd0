"""Weights, buffers, their gradients and their updates: recorded in side a, and compared and replaced in later runs."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from ...checker.faults import locations
from ...checker.numerics.limits import rows
from ..observations import Phase, Place
from ..tape import SCRIPT, Key, Stored
from . import difference, matching
from .calls import Calls
from .matching import Piece
from .names import Names
from .sides import Follower, Side
from .store import checksum, dtype_of, is_ordinary

# After a backward pass only this many random projections of each row of a gradient are kept: there may be many passes
# in a step. The optimizer's step gets the whole gradient.
_PROJECTIONS = 16


@cache
def _signs(width: int, device: torch.device) -> Tensor:
    bits = torch.randint(2, (width, _PROJECTIONS), generator=torch.Generator().manual_seed(0), device="cpu")
    return (2 * bits - 1).to(device, torch.float32)


def _projected(gradient: Tensor) -> Tensor:
    if gradient.ndim < 2 or gradient[0].numel() <= _PROJECTIONS or gradient.is_complex():
        return gradient
    flat = gradient.flatten(1)
    wide = torch.float64 if flat.is_cuda else torch.float32  # a GPU might use TF32
    with torch.autocast(flat.device.type, enabled=False):
        parts = [part.to(wide) @ _signs(flat.shape[1], flat.device).to(wide) for part in rows(flat).split(4096)]
    return torch.cat(parts).float()


def _gradient_of(weight: Tensor) -> Tensor | None:
    return weight.grad.to_dense() if weight.is_leaf and weight.grad is not None else None


class Weights:
    """A weight's name is its module's, a dot and its attribute."""

    def __init__(self, side: Side, names: Names, calls: Calls) -> None:
        self._side, self._names, self._calls = side, names, calls
        self._name_of = WeakIdKeyDictionary()
        #: The other modules that hold it.
        self._sharers: dict[str, set[str]] = {}
        self._pieces: dict[str, list[Piece]] = {}
        #: What each piece was last given, and its checksum then.
        self._last: dict[tuple[str, str], tuple[Stored | None, float, int]] = {}
        self._synchronised: set[tuple[str, tuple[int, int]]] = set()
        self._measured_at_updates = {key.owner for key in side.plan.measured if key.kind in ("gradient", "update")}
        self.updates: Counter[str] = Counter()
        #: All the updates of weights that had a gradient, however many optimizers made them.
        self.moved = 0

    def _held_by(self, module: nn.Module) -> Iterator[tuple[str, Tensor]]:
        for part in module.modules():
            own = [*part.named_parameters(recurse=False), *part.named_buffers(recurse=False)]
            for attribute, tensor in own if (owner := self._names.of(part)) else ():
                name = self._name_of.setdefault(tensor, f"{owner}.{attribute}")
                if name != f"{owner}.{attribute}":
                    self._sharers.setdefault(name, set()).add(owner)
                elif is_ordinary(tensor):
                    yield name, tensor
                elif not nn.parameter.is_lazy(tensor):
                    self._side.report.gaps[f"the weights of {type(part).__name__}"] = "they are no ordinary tensors"

    def before_call(self, root: nn.Module) -> None:
        """Once between two backward passes or updates."""
        if (self._names.of(root), self._calls.epoch) not in self._synchronised:
            self._synchronised.add((self._names.of(root), self._calls.epoch))
            self._synchronise(dict(self._held_by(root)), self._calls.epoch, is_perturbed=True)

    def after_call(self, module: nn.Module, number: int) -> None:
        """A forward pass may keep statistics."""
        for name, buffer in self._held_by(module):
            if not isinstance(buffer, nn.Parameter) and name in self._pieces:
                self._hand_over(name, buffer, (number,), self._place(name, "forward", "its `{}`"), is_perturbed=True)

    def _synchronise(self, tensors: Mapping[str, Tensor], when: tuple[int, ...], *, is_perturbed: bool) -> None:
        new = {name: tensor for name, tensor in tensors.items() if name not in self._pieces}
        self._find_partners(new)
        for name, tensor in tensors.items():
            if name in new:
                place = self._place(name, "weights", "its `{}`")
            else:
                place = replace(self._place(name, "update", "`{}`", in_full=True), module=SCRIPT)
            self._hand_over(name, tensor, when, place, is_perturbed=is_perturbed)
        torch.clear_autocast_cache()

    def _find_partners(self, tensors: Mapping[str, Tensor]) -> None:
        side = self._side
        if not isinstance(side, Follower):
            for name, tensor in tensors.items():
                self._pieces[name], side.tape.weights[name] = [Piece(name)], side.store.write(tensor)
                if isinstance(tensor, nn.Parameter):
                    side.report.matched_weights.add(name)
            return
        left = {name: each for name, each in side.tape.weights.items() if name not in side.report.matched_weights}
        for name, tensor in tensors.items():
            module, _, attribute = name.rpartition(".")
            partner = f"{side.report.partners.get(module, module)}.{attribute}"
            has_partner = partner in left and left[partner].shape == tuple(tensor.shape)
            self._pieces[name] = [Piece(partner)] if has_partner and left.pop(partner) else []
        self._find_regrouped(side, {name: each for name, each in tensors.items() if not self._pieces[name]}, left)
        for name, tensor in tensors.items():
            side.report.matched_weights.update(piece.name for piece in self._pieces[name])
            if isinstance(tensor, nn.Parameter) and not self._pieces[name]:
                side.report.unmatched_weights.append(name)

    def _find_regrouped(self, side: Follower, ours: Mapping[str, Tensor], theirs: Mapping[str, Stored]) -> None:
        """Their values must bear the guess out."""
        paired = set(side.report.partners.values())

        def family(name: str, is_ours: bool) -> Hashable | None:
            shape = tuple((ours if is_ours else theirs)[name].shape)
            modules = _from_the_inside(name)
            around = map(side.report.partners.get, modules) if is_ours else filter(paired.__contains__, modules)
            return (next(filter(None, around), None), shape[1:]) if shape else None

        def is_borne_out(name: str, piece: Piece) -> bool:
            own = ours[name].detach()[piece.ours]
            found = difference.between(own, side.store.read(theirs[piece.name], own.device)[piece.theirs], 0)
            return found.whole <= found.floor

        # Within one module first. Some of its weights may have no partner, so then by their attributes too.
        for trait in (family, lambda *which: (family(*which), which[0].rpartition(".")[2]) if family(*which) else None):
            left = {name: tensor for name, tensor in ours.items() if not self._pieces[name]}
            for group in matching.regrouped(left, theirs, trait):
                if all(is_borne_out(name, piece) for name, pieces in group.items() for piece in pieces):
                    self._pieces.update(group)

    def _place(self, name: str, phase: Phase, words: str, *, in_full: bool = False) -> Place:
        """In a pass, a module that is never called itself is part of the one around it."""
        their_name = self._pieces[name][0].name if self._pieces.get(name) else name
        modules, called = _from_the_inside(their_name), self._calls.called
        if phase in ("forward", "backward"):
            modules = [*filter(called.__contains__, modules), SCRIPT]
        module, active = modules[0], called.get(modules[0])
        what = words.format(their_name if in_full else their_name.removeprefix(f"{module}."))
        partners = self._side.report.partners
        sharers = (*modules, *(partners.get(each, each) for each in self._sharers.get(name, ())))
        location = active.definition if active and phase != "update" else None
        unit = self._calls.unit_in(active) if phase in ("forward", "backward") else 0
        return Place(self._calls.epoch[0], phase, module, what, location, sharers=sharers, unit=unit)

    def _exchange(self, key: Key, piece: Piece, tensor: Tensor, place: Place | None, unit: float = 0) -> Tensor:
        if isinstance(self._side, Follower):
            return self._side.exchange_rows(key, piece.theirs, tensor, place, unit)
        return self._side.exchange(key, tensor, place)

    def _hand_over(
        self, name: str, tensor: Tensor, when: tuple[int, ...], place: Place | None, *, is_perturbed: bool
    ) -> None:
        side, is_buffer = self._side, not isinstance(tensor, nn.Parameter) and not tensor.requires_grad
        for piece in self._pieces[name]:
            key, own = Key("weight", piece.name, when=when), _part(tensor, piece)
            stored, unit = side.tape.values.get(key), side.plan.units.get(piece.name, 0) * is_perturbed
            if is_buffer:  # a table is as exact as its dtype lets it be
                unit = min(unit, difference.unit_of(torch.float32)) * (tensor.element_size() >= 4)
            if stored and self._last.get((name, piece.name)) == (stored, unit, checksum(own)):
                continue
            value = self._exchange(key, piece, own, place, unit)
            if stored and value is not own and not (is_buffer and _is_rounded(own, stored, value)):
                own.data.copy_(value)
            if stored:
                self._last[name, piece.name] = stored, unit, checksum(own)

    def load_into(self, twin: nn.Module, module: nn.Module) -> None:
        """Gives a copy of the module the weights that b was handed at this point, which nothing has perturbed."""
        copies, originals = ([*each.parameters(), *each.buffers()] for each in (twin, module))
        for copied, weight in zip(copies, originals, strict=True):
            for piece in self._pieces.get(self._name_of.get(weight), ()):
                stored = self._side.tape.values[Key("weight", piece.name, when=self._calls.epoch)]
                value = self._side.store.read(stored, copied.device)[piece.theirs]
                if isinstance(weight, nn.Parameter) or not _is_rounded(copied[piece.ours], stored, value):
                    copied.data[piece.ours] = value

    def after_backward(self) -> None:
        side, epoch = self._side, self._calls.epoch
        for weight, name in list(self._name_of.items()):
            for piece in self._pieces.get(name, ()):
                key, place = Key("projection", piece.name, when=epoch), self._place(name, "backward", _GRADIENT)
                if isinstance(side, Follower) and not side.measures(key):
                    continue
                gradient = _gradient_of(weight)
                ours = None if gradient is None else _projected(gradient[piece.ours])
                if isinstance(side, Follower) and (ours is None) == (key in side.tape.values):
                    side.observe_absence(key, place, ours)
                elif ours is not None:
                    self._exchange(key, piece, ours, replace(place, unit=_coarsest(place.unit, weight)))

    def _stepped_by(self, optimizer: Any) -> Iterator[tuple[str, Tensor, dict[str, Any]]]:
        """A tensor that no module holds is named by its turn."""
        for group in optimizer.param_groups:
            for weight in filter(is_ordinary, group["params"]):
                if weight not in self._name_of:
                    free = sum(name.startswith(f"{SCRIPT}.") for name in self._name_of.values())
                    self._name_of[weight] = f"{SCRIPT}.tensor {free + 1}"
                yield self._name_of[weight], weight, group

    def note_missing_updates(self, side: Follower) -> None:
        """When the run has ended. Side a updated these weights, and no optimizer here did."""
        for name, pieces in self._pieces.items() if self.moved else ():
            for piece in [] if self.updates[name] else pieces:
                if Key("gradient", piece.name, when=(0, 0, 0)) in side.tape.values:
                    key, place = Key("update", piece.name, when=(0, 0, 0)), self._place(name, "update", "")
                    side.observe_mismatch(key, replace(place, step=0), f"only a updates `{piece.name}`")

    def updates_of(self, optimizer: Any) -> int:
        weights = (weight for group in optimizer.param_groups for weight in group["params"])
        return max((self.updates[self._name_of.get(weight)] for weight in weights), default=0)

    def before_update(self, optimizer: Any) -> None:
        """Whatever differs in the gradients now, and did not after the backward pass, the script has done."""
        for name, weight, _ in self._stepped_by(optimizer):
            if self._side.plan.role in ("perturb", "free") and name not in self._measured_at_updates:
                continue
            when = (self.updates[name], 0, 0)
            self._synchronise({name: weight}, when, is_perturbed=False)
            place = self._place(name, "backward", "the gradient of `{}` given to the optimizer", in_full=True)
            place = replace(
                place, phase="update", module=SCRIPT, location=locations.of_frame(locations.calling_frame())
            )
            for piece in self._pieces[name] if weight.is_leaf and is_ordinary(weight.grad) else ():
                key, own = Key("gradient", piece.name, when=when), _part(weight.grad, piece)
                unit = self._side.plan.gradient_units.get(piece.name, 0)
                if (value := self._exchange(key, piece, own, place, unit)) is not own:
                    own.data.copy_(value)

    def after_update(self, optimizer: Any) -> None:
        side, kind = self._side, type(optimizer).__name__
        location = locations.of_frame(locations.calling_frame())
        for name, weight, group in self._stepped_by(optimizer):
            before, after = (self.updates[name], 0, 0), (self.updates[name], 0, 1)
            self.updates[name] += 1
            self.moved += weight.grad is not None
            options = {option: _numbers(group.get(option)) for option in optimizer.defaults}
            place = replace(self._place(name, "update", "the update of `{}`", in_full=True), location=location)
            for piece in self._pieces.get(name, ()):
                key = Key("update", piece.name, when=before)
                if not isinstance(side, Follower):
                    side.exchange(key, weight, None)
                    side.tape.options[key] = kind, options
                elif key in side.tape.values and side.measures(key):
                    own = _part(weight, piece)
                    start = side.read(Key("weight", piece.name, when=before), piece.theirs, own.device)
                    theirs = side.read(key, piece.theirs, own.device)
                    found = difference.of_update(own, theirs, start, has_floor=side.plan.role == "follow")
                    place = replace(place, unit=difference.unit_of(own.dtype, theirs.dtype))
                    side.observe(key, place, found, mismatch=_other_options(side.tape.options[key], kind, options))
                elif key not in side.tape.values and weight.grad is not None:
                    side.observe_mismatch(key, place, f"only b updates `{piece.name}`")
            self._hand_over(name, weight, after, None, is_perturbed=False)


_GRADIENT = "the gradient of its `{}`"


def _part(tensor: Tensor, piece: Piece) -> Tensor:
    """The tensor itself where it can be, which the store knows again."""
    return tensor if piece.ours is ... else tensor.detach()[piece.ours]


def _from_the_inside(name: str) -> list[str]:
    """The modules around a weight."""
    parts = name.split(".")
    return [".".join(parts[:length]) for length in range(len(parts) - 1, 0, -1)]


def _coarsest(unit: float, weight: Tensor) -> float:
    return max(unit, difference.unit_of(weight.dtype))


def _is_rounded(own: Tensor, stored: Stored, value: Tensor) -> bool:
    """Whether a holds our table in a narrower dtype. What that does to the module's results is then its doing."""
    return dtype_of(stored) != own.dtype and torch.equal(own.to(dtype_of(stored)), value.to(dtype_of(stored)))


def _numbers(option: Any) -> tuple[float, ...] | None:
    items = option if isinstance(option, tuple | list) else [option]
    items = [item.item() if isinstance(item, Tensor) and item.numel() == 1 else item for item in items]
    if all(isinstance(item, int | float) and not isinstance(item, bool) for item in items):
        return tuple(float(f"{item:.6g}") for item in items)
    return None


def _other_options(theirs: tuple[str, dict[str, Any]], kind: str, ours: dict[str, Any]) -> str:
    """In 16 bits, or while the rate is still 0, the weights would not show these."""

    def shown(numbers: tuple[float, ...]) -> str:
        return ", ".join(f"{number:g}" for number in numbers)

    their_kind, their_options = theirs
    return "; ".join(
        f"`{option}` is {shown(their_options[option])} in a, and {shown(value)} in b"
        for option, value in ours.items()
        if kind == their_kind and value and their_options.get(option) not in (None, value)
    )

"""A run that follows the tape: each of its tensors is compared with side a's, and replaced by that."""

import math
import pickle
import zlib
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NoReturn

import torch
from torch import Tensor, nn

from ...checker.numerics.rounding import between_releases
from ..observations import Difference, Observation, Place, Report
from ..plan import Plan
from ..tape import INDEX_FILE, Call, Key, ModuleFacts, Stored
from . import difference, matching, padding
from .matching import Piece, Rows
from .sides import Side
from .store import are_identical, dtype_of


class Follower(Side):
    def __init__(self, plan: Plan, report: Report, on_full_disk: Callable[[], NoReturn]) -> None:
        super().__init__(plan, report, pickle.loads((plan.tape_folder / INDEX_FILE).read_bytes()), on_full_disk)
        self._order = {key: position for position, key in enumerate(self.tape.values)}
        self._latest = 0
        self._padding: Tensor | None = None
        gradients = [key for key in self.tape.values if key.kind.startswith("gradient of ") or key.kind == "projection"]
        #: Of each input and output, and the backward passes that gave any.
        self._gradients = {Key(key.kind.removeprefix("gradient of "), key.owner, key.path): key for key in gradients}
        self._backward_passes = {key.when[:2] for key in gradients}
        self._waiting: dict[tuple[int, str], list[Call]] = defaultdict(list)
        for call in self.tape.calls:
            self._waiting[call.step, call.module].append(call)

    def meet(self, modules: Sequence[ModuleFacts]) -> None:
        matching.pair_modules(modules, self.tape.modules, self.report.partners)

    def meet_weights(self, tensors: Mapping[str, Tensor]) -> dict[str, list[Piece]]:
        def are_equal(tensor: Tensor, piece: Piece) -> bool:
            theirs = self.store.read(self.tape.weights[piece.name], tensor.device)[piece.theirs]
            found = difference.between(piece.of(tensor), theirs, 0)
            return found.whole <= found.floor

        left = {name: each for name, each in self.tape.weights.items() if name not in self.report.matched_weights}
        pieces = matching.pair_weights(tensors, left, self.report.partners, are_equal)
        for name, tensor in tensors.items():
            self.report.matched_weights.update(piece.name for piece in pieces[name])
            if isinstance(tensor, nn.Parameter) and not pieces[name]:
                self.report.unmatched_weights.append(name)
        return pieces

    def begin_call(
        self, name: str, inputs: Mapping[str, Tensor], step: int, around: Call | None, trains: bool
    ) -> Call | None:
        if around and around.module in self.plan.whole:
            return None
        waiting = self._waiting[step, self.report.partners.get(name, "")]
        if around:
            call = self._likeliest([each for each in waiting if each.outermost == around.outermost], inputs)
        else:  # other inputs are then what is to be reported
            call = next((each for each in waiting if each.trains == trains), None)
            self._padding = padding.of_inputs(inputs)
        if call:
            waiting.remove(call)
            self._made[call.module].append(call)
            self.report.followed.add(call.number)
        return call

    def exchange(self, key: Key, tensor: Tensor, place: Place | None, unit: float = 0, rows: Rows = ...) -> Tensor:
        own, is_perturbing = tensor.detach(), self.plan.role == "perturb"
        if key not in self.tape.values or self.plan.role == "free":
            return tensor
        if is_perturbing and isinstance(key.owner, int) and key not in self.plan.handed:  # b went on with its own
            value = self._perturbed(key, own, unit, 1 / 4)
        else:
            value = self.read(key, rows, own.device)
            if value.shape != own.shape:
                return tensor
            if place and self.measures(key):
                self._compare(key, own, value, place)
            value = self._perturbed(key, value, unit, 1 / 4 if key.kind == "weight" else 1 / 2).to(own.dtype)
        if value is own or are_identical(value, own):
            return tensor
        return torch.empty_like(own).copy_(value)

    def _compare(self, key: Key, own: Tensor, theirs: Tensor, place: Place) -> None:
        def measure(ours: Tensor) -> Difference:
            return difference.between(ours, theirs, place.unit, has_floor=self.plan.role == "follow")

        found = measure(own)
        if found.whole and (padded := self._padded(key, own)) is not None:
            gradient = self._gradients.get(key)
            unused = padding.unused(padded, self.read(gradient, ..., own.device) if gradient else None)
            found = measure(torch.where(unused, theirs.to(own.dtype), own))
            if measure(torch.where(padded, theirs.to(own.dtype), own)).whole <= found.floor < found.whole:
                place = replace(place, what=f"{place.what}, at padded positions that the loss uses,")
        if place.phase in ("input", "weights") and found.whole > found.floor:
            found = replace(found, is_another_draw=difference.is_another_draw(own, theirs))
        self.observe(key, place, found)

    def _padded(self, key: Key, tensor: Tensor) -> Tensor | None:
        if self._padding is None or key.kind not in ("input", "output") or not tensor.is_floating_point():
            return None
        return padding.in_tensor(self._padding, tensor)

    def _perturbed(self, key: Key, tensor: Tensor, unit: float, share: float) -> Tensor:
        """In fp32 this is many roundings, so that it crosses every threshold that those of a sound run might."""
        amount = share * between_releases(unit) if unit else 0
        return difference.perturbed(tensor, amount, zlib.crc32(repr(key).encode()))

    def read(self, key: Key, rows: Rows, device: Any) -> Tensor:
        return self.store.read(self.tape.values[key], device)[rows]

    def measures(self, key: Key) -> bool:
        return self.plan.role == "follow" or key in self.plan.measured

    def observe(self, key: Key, place: Place, found: Difference, **particulars: Any) -> None:
        self._latest = self._order.get(key, self._latest)
        source = self.tape.calls[key.owner].module if isinstance(key.owner, int) else key.owner
        elements = math.prod(self.tape.values[key].shape) if key in self.tape.values else 0
        self.report.observations.append(Observation(key, source, self._latest, elements, place, found, **particulars))

    def observe_mismatch(self, key: Key, place: Place, mismatch: str, *, is_absent: bool = False) -> None:
        if self.measures(key):
            self.observe(key, place, Difference(1.0 if is_absent else math.inf), mismatch=mismatch, is_absent=is_absent)

    def observe_absence(self, key: Key, place: Place, ours: Tensor | None) -> None:
        """Of a gradient that only one side has. One of zeros is as good as none."""
        present = self.read(key, ..., "cpu") if ours is None else ours
        if self.measures(key) and key.when[:2] in self._backward_passes and present.any():
            self.observe_mismatch(key, place, f"is missing in {'b' if ours is None else 'a'}", is_absent=True)


def form_of(value: Tensor | Stored) -> str:
    dtype = value.dtype if isinstance(value, Tensor) else dtype_of(value)
    return f"{str(dtype).removeprefix('torch.')} {list(value.shape)}"

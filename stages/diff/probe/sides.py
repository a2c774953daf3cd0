"""What becomes of a tensor that the probe sees: side a's is recorded, and a later run's is compared and replaced."""

import math
import pickle
import zlib
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, NoReturn

import torch
from torch import Tensor, nn

from ...checker.numerics.rounding import between_releases
from ..observations import Difference, Observation, Place, Report
from ..plan import Plan
from ..tape import INDEX_FILE, TENSORS_FILE, Call, Direction, Key, ModuleFacts, Stored, Tape
from . import difference, matching
from .matching import Piece, Rows
from .store import Store, are_identical, dtype_of

# Inputs that are this near are the same tensor, whatever rounding or small change lies between them.
_NEAR = 0.1
_MOST_CANDIDATES = 16


class Side:
    """`tape` is being written in side a's first run, and is read in all others."""

    def __init__(self, plan: Plan, report: Report, tape: Tape, on_full_disk: Callable[[], NoReturn]) -> None:
        self.plan, self.report, self.tape = plan, report, tape
        self.store = Store(plan.tape_folder / TENSORS_FILE, plan.disk_bytes, on_full_disk)
        self._made: dict[str, list[Call]] = defaultdict(list)

    def meet(self, modules: Sequence[ModuleFacts]) -> None:
        """Finds their partners."""
        raise NotImplementedError

    def meet_weights(self, tensors: Mapping[str, Tensor]) -> dict[str, list[Piece]]:
        """What each is on the tape."""
        raise NotImplementedError

    def begin_call(
        self, name: str, inputs: Mapping[str, Tensor], step: int, around: Call | None, trains: bool
    ) -> Call | None:
        """The call on the tape that this one stands for. `around` is that of the nearest call around it."""
        raise NotImplementedError

    def pair(self, call: Call, direction: Direction, tensors: Mapping[str, Tensor]) -> dict[str, str]:
        """Their paths on the tape."""
        return matching.pair_tensors(tensors, call.tensors[direction])

    def exchange(self, key: Key, tensor: Tensor, place: Place | None, unit: float = 0, rows: Rows = ...) -> Tensor:
        """The tensor to go on with. Without a `place` it is not compared.

        `unit` is the rounding to perturb it by, and `rows` are those of the recorded tensor that it stands for.
        """
        raise NotImplementedError

    def finish(self) -> None:
        """When the run ends."""

    def repeated_call(self, name: str, inputs: Mapping[str, Tensor]) -> Call | None:
        """The earlier call that a backward pass is recomputing."""
        calls = self._made[self.report.partners.get(name, "")]
        if call := self._likeliest(calls[::-1], inputs):
            calls.remove(call)
            calls.insert(0, call)  # of two with the same inputs, the other is next
        return call

    def _likeliest(self, candidates: Sequence[Call], inputs: Mapping[str, Tensor]) -> Call | None:
        """The first whose first input is ours, or else the first that it fits."""
        if not inputs:
            return next(iter(candidates), None)
        path, fitting = next(iter(inputs)), []
        for call in islice(candidates, _MOST_CANDIDATES):
            if paths := matching.pair_tensors(inputs, call.tensors["input"]):
                fitting.append((call, call.tensors["input"].get(paths.get(path, ""))))
        for call, stored in fitting if len(fitting) > 1 else ():
            ours = inputs[path].detach()
            if stored and difference.between(ours, self.store.read(stored, ours.device), 0).whole < _NEAR:
                return call
        return fitting[0][0] if fitting else None


class Recorder(Side):
    def __init__(self, plan: Plan, report: Report, on_full_disk: Callable[[], NoReturn]) -> None:
        super().__init__(plan, report, Tape(), on_full_disk)

    def meet(self, modules: Sequence[ModuleFacts]) -> None:
        for facts in modules:
            self.tape.modules[facts.name], self.report.partners[facts.name] = facts, facts.name

    def meet_weights(self, tensors: Mapping[str, Tensor]) -> dict[str, list[Piece]]:
        self.tape.weights |= {name: self.store.write(tensor) for name, tensor in tensors.items()}
        self.report.matched_weights |= {name for name, tensor in tensors.items() if isinstance(tensor, nn.Parameter)}
        return {name: [Piece(name)] for name in tensors}

    def begin_call(
        self, name: str, inputs: Mapping[str, Tensor], step: int, around: Call | None, trains: bool
    ) -> Call | None:
        number = len(self.tape.calls)
        parent, outermost = (around.number, around.outermost) if around else (None, number)
        call = Call(number, step, name, parent, outermost, trains)
        self.tape.calls.append(call)
        self._made[name].append(call)
        return call

    def pair(self, call: Call, direction: Direction, tensors: Mapping[str, Tensor]) -> dict[str, str]:
        return {path: path for path in tensors}

    def exchange(self, key: Key, tensor: Tensor, place: Place | None, unit: float = 0, rows: Rows = ...) -> Tensor:
        if key not in self.tape.values:
            stored = self.tape.values[key] = self.store.write(tensor)
            if key.kind in ("input", "output"):
                self.tape.calls[int(key.owner)].tensors[key.kind][key.path] = stored  # type: ignore[index]
        return tensor

    def finish(self) -> None:
        (self.plan.tape_folder / INDEX_FILE).write_bytes(pickle.dumps(self.tape))


class Follower(Side):
    def __init__(self, plan: Plan, report: Report, on_full_disk: Callable[[], NoReturn]) -> None:
        super().__init__(plan, report, pickle.loads((plan.tape_folder / INDEX_FILE).read_bytes()), on_full_disk)
        self._order = {key: position for position, key in enumerate(self.tape.values)}
        self._latest = 0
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
                found = difference.between(own, value, place.unit, has_floor=not is_perturbing)
                if place.phase in ("input", "weights") and found.whole > found.floor:
                    found = replace(found, is_another_draw=difference.is_another_draw(own, value))
                self.observe(key, place, found)
                if not (found.whole or unit):
                    return tensor
            value = self._perturbed(key, value, unit, 1 / 4 if key.kind == "weight" else 1 / 2).to(own.dtype)
        if value is own or are_identical(value, own):
            return tensor
        return torch.empty_like(own).copy_(value)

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
        self.report.observations.append(Observation(key, source, self._latest, place, found, **particulars))

    def observe_mismatch(self, key: Key, place: Place, mismatch: str, *, is_absent: bool = False) -> None:
        if self.measures(key):
            self.observe(key, place, Difference(1.0 if is_absent else math.inf), mismatch=mismatch, is_absent=is_absent)

    def observe_absence(self, key: Key, place: Place, ours: Tensor | None) -> None:
        """Of a gradient that only one side has. One of zeros is as good as none."""
        present = self.read(key, ..., "cpu") if ours is None else ours
        if self.measures(key) and present.any():
            self.observe_mismatch(key, place, f"is missing in {'b' if ours is None else 'a'}", is_absent=True)


def form_of(value: Tensor | Stored) -> str:
    dtype = value.dtype if isinstance(value, Tensor) else dtype_of(value)
    return f"{str(dtype).removeprefix('torch.')} {list(value.shape)}"

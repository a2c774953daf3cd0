"""What the probe asks of a side, and side a's answer, which is to record."""

import pickle
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from typing import NoReturn

from torch import Tensor, nn

from ..observations import Place, Report
from ..plan import Plan
from ..tape import INDEX_FILE, TENSORS_FILE, Call, Direction, Key, ModuleFacts, Tape
from . import difference, matching
from .matching import Piece, Rows
from .store import Store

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

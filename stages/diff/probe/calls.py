"""A module's call: every tensor that enters or leaves it is exchanged, and so is the gradient of each.

What a module is given is its caller's doing, and what it returns is its own. For gradients it is the other way round.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ...checker.faults import locations
from ...checker.numerics.rounding import TF32_ROUNDOFF
from ...internals import training
from ..observations import Place
from ..tape import SCRIPT, Call, Direction, Key
from . import difference, nesting
from .follower import Follower, form_of
from .randomness import Randomness
from .sides import Recorder, Side
from .store import dtype_of, is_ordinary


class _Tap(torch.autograd.Function):
    """Goes on with `value` in place of a tensor, and passes the gradient that comes back through `on_gradient`."""

    @staticmethod
    def forward(ctx: Any, _: Tensor, value: Callable[[], Tensor], on_gradient: Callable[[Tensor], Tensor]) -> Tensor:
        ctx.on_gradient = on_gradient
        ctx.set_materialize_grads(False)
        return value().data  # the same memory, but no view: the module may change it in place

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> tuple[Tensor | None, None, None]:
        gradient = gradients[0]
        if not is_ordinary(gradient):
            return gradient, None, None
        with torch.no_grad():
            value = ctx.on_gradient(gradient)
        return _in_place_of(gradient, value) if value is not gradient else gradient, None, None


def _in_place_of(tensor: Tensor, value: Tensor, on_gradient: Callable[[Tensor], Tensor] = lambda each: each) -> Tensor:
    new: Tensor = _Tap.apply(tensor, lambda: value, on_gradient) if _is_differentiable(tensor) else value
    vars(new).update(vars(tensor))
    return new


def _is_differentiable(tensor: Tensor) -> bool:
    return tensor.requires_grad and torch.is_grad_enabled()


@dataclass
class Active:
    """A call of this run that stands for one on the tape. `name` is the module's in this run."""

    call: Call
    name: str
    caller: "Active | None"
    definition: str | None
    called_at: str | None
    #: The coarsest rounding that has been seen in it on this side.
    unit: float = 0.0


class Calls:
    def __init__(self, side: Side) -> None:
        self._side, self.randomness = side, Randomness(side)
        self._active: dict[int, Active] = {}
        self._stack: list[Active] = []
        #: The step, and the backward passes that have ended in it.
        self.epoch = (0, 0)
        #: The coarsest rounding that has been seen anywhere.
        self.unit = 0.0
        #: The modules whose calls were matched, in a's names.
        self.called: dict[str, Active] = {}
        self._awaited: dict[Key, Place] = {}
        self._arrived: Counter[tuple[Key, tuple[int, int]]] = Counter()

    def begin(self, name: str, module: nn.Module, inputs: Mapping[str, Tensor], trains: bool) -> Active | None:
        if training.is_in_backward():
            earlier = self._side.repeated_call(name, inputs)
            return self._active[earlier.number] if earlier else None
        caller = self._stack[-1] if self._stack else None
        call = self._side.begin_call(name, inputs, self.epoch[0], caller.call if caller else None, trains)
        if call is None:
            self._side.report.unmatched_calls[name] += 1
            self._side.report.unmatched_outermost |= set() if caller or trains else {name}
            return None
        called_at, definition = locations.of_frame(locations.calling_frame()), locations.of_callable(module)
        if not definition or definition.startswith("torch/"):
            definition = called_at
        active = self._active[call.number] = self.called[call.module] = Active(
            call, name, caller, definition, called_at
        )
        own = [weight for weight in module.parameters(recurse=False) if is_ordinary(weight)]
        self._note_unit(active, difference.unit_of(*(weight.dtype for weight in own)))
        if any(each.is_cuda for each in (*own, *inputs.values())) and training.allows_tf32(module):
            self._note_unit(active, TF32_ROUNDOFF)
        return active

    def run(self, active: Active, proceed: Callable[[], Any], arguments: Any, inputs: Mapping[str, Tensor]) -> Any:
        """`arguments` are what `proceed` passes, in containers that can change."""
        self._stack.append(active)
        given = self._cross(active, "input", inputs)
        versions = {key: training.version_of(new) for key, new in given.items()}
        nesting.replaced(arguments, given)
        try:
            result = proceed()
        finally:
            self._stack.pop()
            originals = {id(given[id(old)]): old for old in inputs.values() if id(old) in given}
            nesting.replaced(arguments, originals)
        for key, new in given.items():
            if training.version_of(new) != versions[key]:  # the caller may count on a change in place
                originals[id(new)].copy_(new)
        return nesting.replaced(result, self._cross(active, "output", nesting.outputs(result)))

    def _note_unit(self, active: Active | None, unit: float) -> None:
        self.unit = max(self.unit, unit)
        while active and active.unit < unit:
            active.unit = unit
            if isinstance(self._side, Recorder):
                active.call.unit = unit
            active = active.caller

    def unit_in(self, active: Active | None) -> float:
        return max(active.unit, active.call.unit) if active else self.unit

    def _cross(self, active: Active, direction: Direction, tensors: Mapping[str, Tensor]) -> dict[int, Tensor]:
        """The tensors to go on with, by the ids of those that they replace."""
        side, call, is_repeat = self._side, active.call, training.is_in_backward()
        maker = active.caller if direction == "input" else active
        owner = maker.call.module if maker else SCRIPT
        self.randomness.exchange(Key(direction, call.number), None if is_repeat else owner)
        dtypes = [*(each.dtype for each in tensors.values()), *map(dtype_of, call.tensors[direction].values())]
        self._note_unit(active, difference.unit_of(*dtypes))
        paths = side.pair(call, direction, tensors)
        if isinstance(side, Follower) and not active.caller:
            self._note_unpaired(side, active, direction, tensors, paths)
        # What enters a call perturbs that call, and what leaves it perturbs its caller.
        units = side.plan.units.get(call.number, 0), side.plan.units.get(call.parent, 0)
        unit, unit_back = units if direction == "input" else units[::-1]
        others = {}
        for path, their_path in paths.items():
            tensor, key = tensors[path], Key(direction, call.number, their_path)
            with torch.no_grad():
                place = None if is_repeat else self._place(active, direction, path, tensor)
                value = side.exchange(key, tensor, place, unit)
            if _is_differentiable(tensor) and side.plan.role != "free":
                if isinstance(side, Recorder):
                    side.tape.differentiable.add(key)
                self._awaited[key] = back = self._place_of_gradient(active, direction, path)
                others[id(tensor)] = _in_place_of(tensor, value, partial(self._on_gradient, key, back, unit_back))
                side.store.note_alias(others[id(tensor)], tensor)
            elif value is not tensor:
                others[id(tensor)] = _in_place_of(tensor, value)
        return others

    def _note_unpaired(
        self, side: Follower, active: Active, direction: Direction, tensors: Mapping[str, Tensor], paths: dict[str, str]
    ) -> None:
        """Inside a model, the module around the call answers for these. An outermost call has none around it."""
        theirs = active.call.tensors[direction]
        for path in list(tensors)[:1] if direction == "input" else ():
            if path in theirs and path not in paths:
                mismatch = f"is {form_of(theirs[path])} in a, and {form_of(tensors[path])} in b"
                place = self._place(active, direction, path, tensors[path])
                side.observe_mismatch(Key(direction, active.call.number, path), place, mismatch)
        is_a_model = side.tape.modules[active.call.module].checksum is not None
        if direction == "output" and not paths and (tensors or theirs or (is_a_model and not active.call.trains)):
            forms = [", ".join(map(form_of, each.values())) or "no tensor" for each in (theirs, tensors)]
            side.report.gaps[f"the output of {active.name}"] = f"it is {forms[0]} in a, and {forms[1]} in b"

    def _place(self, active: Active, direction: Direction, path: str, tensor: Tensor) -> Place:
        if direction == "output":
            return self._own_place(active, "its output" if path == "output" else f"its `{path}`", path)
        place = self._callers_place(active, "the `{path}` given to {name}", path)
        return place if active.caller or tensor.grad_fn else replace(place, phase="input", unit=0)

    def _place_of_gradient(self, active: Active, direction: Direction, path: str) -> Place:
        if direction == "input":
            place = self._own_place(active, f"the gradient of its `{path}`", path)
        else:
            place = self._callers_place(active, "the gradient passed back to {name}", path)
        return replace(place, phase="backward")

    def _own_place(self, active: Active, what: str, path: str) -> Place:
        call, unit = active.call, self.unit_in(active)
        return Place(call.step, "forward", call.module, what, active.definition, call.number, None, path, unit=unit)

    def _callers_place(self, active: Active, words: str, path: str) -> Place:
        caller = active.caller
        name = active.name.removeprefix(f"{caller.name}.") if caller else active.name
        module, number = (caller.call.module, caller.call.number) if caller else (SCRIPT, None)
        what, unit = words.format(path=path, name=name), self.unit_in(caller)
        return Place(active.call.step, "forward", module, what, active.called_at, number, name, path, unit=unit)

    def _on_gradient(self, of: Key, place: Place, unit: float, gradient: Tensor) -> Tensor:
        side, key = self._side, self._gradient_key(of)
        self._arrived[of, self.epoch] += 1
        # The call has ended by now, so all its dtypes are known.
        place = replace(place, unit=self.unit_in(None if place.call is None else self._active[place.call]))
        if isinstance(side, Follower) and key not in side.tape.values and of in side.tape.differentiable:
            side.observe_absence(key, place, gradient)
        return side.exchange(key, gradient, place, unit)

    def _gradient_key(self, of: Key) -> Key:
        return of._replace(kind=f"gradient of {of.kind}", when=(*self.epoch, self._arrived[of, self.epoch]))

    def end_backward(self) -> None:
        """Notes the gradients that arrived in a, and not here."""
        for of, place in self._awaited.items() if isinstance(self._side, Follower) else ():
            if (key := self._gradient_key(of)) in self._side.tape.values:
                self._side.observe_absence(key, place, None)  # type: ignore[attr-defined]
        self.epoch = (self.epoch[0], self.epoch[1] + 1)

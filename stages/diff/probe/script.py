"""The probe's view of a whole script: its modules' calls, its backward passes and its optimizers' steps."""

import atexit
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import torch
from torch import nn

from ...checker.faults import locations
from ...internals import training
from ...internals.diverting import divert
from .. import limits
from ..observations import Place, Report
from ..plan import Plan
from ..tape import SCRIPT, Key, Moment
from . import inspection, nesting, randomness, saves
from .calls import Calls
from .follower import Follower
from .names import Names
from .pace import Pace
from .process import Process
from .sides import Recorder, Side
from .store import is_ordinary
from .updates import Updates, is_skipped
from .weights import Weights


class _Thread(threading.local):
    def __init__(self) -> None:
        #: The names of the modules that it is in, from the outermost.
        self.inside: list[str] = []
        self.is_unwatched = False
        #: How many steps of optimizers it is in: one may wrap another.
        self.optimizers = 0


class Script:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._report = plan, Report()
        self._process = Process(plan.folder, self._report, self._complete_report)
        kind = Recorder if plan.role == "record" else Follower
        self._side: Side = kind(plan, self._report, partial(self._process.stop, "disk"))
        self._names, self._calls, self._pace = Names(), Calls(self._side), Pace(plan.steps)
        self._weights = Weights(self._side, self._names, self._calls)
        self._updates = Updates(self._side, self._weights)
        self._thread, self._in_a_model = _Thread(), threading.Lock()
        self._trains = False

    def watch(self) -> None:
        randomness.seed(self._report)
        training.watch_module_calls(self._on_call)
        training.divert_outside_compiled_code(torch.autograd.backward, self._on_backward)
        training.watch_optimizer_steps(self._before_step, self._after_step)
        divert(torch.optim.Optimizer.add_param_group, self._on_optimizer)
        saves.watch(self._plan.began, self._process.stop_before_a_save)
        atexit.register(self._process.on_exit)

    def _complete_report(self) -> None:
        self._report.modules = self._names.facts
        self._updates.note_missing()
        self._side.finish()

    @contextmanager
    def _unwatched(self) -> Iterator[None]:
        was_unwatched, self._thread.is_unwatched = self._thread.is_unwatched, True
        try:
            yield
        finally:
            self._thread.is_unwatched = was_unwatched

    def _on_call(self, original: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        module, inside = training.unwrapped(args[0]), self._thread.inside
        is_outermost = not inside and not training.is_in_backward()
        is_wrapped = bool(inside) and inside[-1] in self._names.all_of(module)
        if self._thread.is_unwatched or is_wrapped or (is_outermost and not self._process.is_compared(args[0])):
            return original(*args, **kwargs)
        if self._names.is_new(module, caller := inside[-1] if inside else None):
            self._side.meet(self._names.meet(module, caller))
        if training.is_compiled_module(args[0]):
            self._report.compiled.update(self._names.all_of(module))
            original = self._unwatched()(original)
        return (self._outermost_call if is_outermost else self._call)(original, module, args, kwargs)

    def _call(self, original: Callable[..., Any], module: nn.Module, args: Any, kwargs: Any) -> Any:
        name, inputs = self._names.of(module, *self._thread.inside[-1:]), nesting.inputs(module, args[1:], kwargs)
        active = self._calls.begin(name, module, inputs, self._trains)
        self._thread.inside.append(name)
        try:
            if active is None:
                return original(*args, **kwargs)
            if self._plan.targets and not training.is_in_backward():
                with self._unwatched():
                    inspection.inspect(self._side, self._weights, active.call, module, (args[1:], kwargs))
            args = list(args)
            result = self._calls.run(active, lambda: original(*args, **kwargs), [args, kwargs], inputs)
        finally:
            self._thread.inside.pop()
        if not (active.caller or training.is_in_backward()):
            self._weights.after_call(module, active.call.number)
            self._reach(Moment("call", active.call.step, active.call.number))
        return result

    def _outermost_call(self, original: Callable[..., Any], module: nn.Module, args: Any, kwargs: Any) -> Any:
        weights = list(module.parameters())
        tensors = [*weights, *nesting.inputs(module, args[1:], kwargs).values()]
        trains = torch.is_grad_enabled() and any(each.requires_grad for each in tensors)
        verdict = self._pace.admit(self._names.of(module), trains=trains, has_weights=bool(weights))
        if verdict == "stop":
            self._process.stop("steps")
        if verdict == "leave out":
            self._report.passes_left_out += bool(weights)
            with self._unwatched():
                return original(*args, **kwargs)
        if not self._in_a_model.acquire(blocking=False):
            self._process.refuse("the script runs models in several threads at once")
        try:
            if self._calls.epoch[0] != self._pace.step:
                self._calls.epoch = (self._pace.step, 0)
            self._trains = trains
            self._weights.before_call(self._names.root_of(module))
            return self._call(original, module, args, kwargs)
        finally:
            self._in_a_model.release()

    def _is_at_the_top(self) -> bool:
        is_nested = self._thread.inside or self._thread.is_unwatched or training.is_in_backward()
        return not is_nested and self._process.is_compared()

    def _on_backward(self, original: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        if not self._is_at_the_top():
            return original(*args, **kwargs)
        self._exchange_loss(args[0] if args else kwargs["tensors"])
        result = original(*args, **kwargs)
        self._weights.after_backward()
        self._calls.end_backward()
        self._pace.note_training()
        self._reach(Moment("backward", *self._calls.epoch))
        return result

    def _exchange_loss(self, loss: Any) -> None:
        if is_ordinary(loss) and loss.numel() == 1:
            self._report.losses.append(float(loss.detach()))
            location = locations.of_frame(locations.calling_frame())
            place = Place(self._pace.step, "forward", SCRIPT, "the loss", location, unit=self._calls.unit)
            self._side.exchange(Key("loss", SCRIPT, when=self._calls.epoch), loss.detach().reshape(()), place)

    def _on_optimizer(self, original: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        if not (self._pace.has_optimizer or self._report.seeds_itself):
            # So that the data does not depend on what building the model has drawn.
            self._calls.randomness.exchange(Key("optimizer", SCRIPT), SCRIPT)
        self._pace.has_optimizer = self._report.has_optimizer = True
        return original(*args, **kwargs)

    def _before_step(self, optimizer: Any, args: Any, kwargs: Any) -> Any:
        """A step that is given a closure has its gradients only once it has called that."""
        self._thread.optimizers += 1
        if self._thread.optimizers > 1 or not self._is_at_the_top() or is_skipped(optimizer):
            return None
        exchange_once = cache(partial(self._updates.before, optimizer))

        def then_exchange(closure: Callable[[], Any]) -> Any:
            loss = closure()
            exchange_once()
            return loss

        if self._updates.count(optimizer) >= self._plan.steps:
            self._process.stop("steps")
        if len(args) > 1 and callable(args[1]):
            return (args[0], partial(then_exchange, args[1]), *args[2:]), kwargs
        if callable(kwargs.get("closure")):
            return args, {**kwargs, "closure": partial(then_exchange, kwargs["closure"])}
        return exchange_once()

    def _after_step(self, optimizer: Any, *_: Any) -> None:
        self._thread.optimizers -= 1
        if self._thread.optimizers or not self._is_at_the_top() or is_skipped(optimizer):
            return
        self._updates.after(optimizer)
        self._reach(Moment("update", self._calls.epoch[0], self._updates.moved))
        self._pace.updates = max(self._pace.updates, self._updates.count(optimizer))
        self._pace.note_training()

    def _reach(self, moment: Moment) -> None:
        self._report.moments.append(moment)
        has_measured_enough = self._plan.role == "perturb" and limits.is_settled(self._plan.suspects, self._report)
        if moment == self._plan.last_moment or has_measured_enough:
            self._process.stop("last")

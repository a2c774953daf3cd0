"""The probe's view of a whole script: its outermost calls, backward passes and updates, and how its run ends."""

import atexit
import os
import pickle
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NoReturn

import torch
from torch import nn

from ...checker.faults import locations
from ...internals import training
from ...internals.diverting import divert
from ..observations import Place, Report
from ..plan import CLAIM_FILE, REFUSAL_FILE, REPORT_FILE, Plan
from ..tape import SCRIPT, Key, Moment
from . import inspection, nesting, randomness, saves
from .calls import Calls
from .names import Names
from .pace import Pace
from .sides import Follower, Recorder, Side
from .store import DiskFull, is_ordinary
from .weights import Weights


class _Thread(threading.local):
    def __init__(self) -> None:
        #: The names of the modules that it is in, from the outermost.
        self.inside: list[str] = []
        self.is_unwatched = False
        self.optimizers = 0


class Script:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._report = plan, Report(prefix=sys.prefix)
        self._side: Side = Recorder(plan, self._report) if plan.role == "record" else Follower(plan, self._report)
        self._names, self._calls, self._pace = Names(), Calls(self._side), Pace(plan.steps)
        self._weights = Weights(self._side, self._names, self._calls)
        self._thread, self._in_a_model = _Thread(), threading.Lock()
        self._process: int | None = None
        self._trains = False

    def watch(self) -> None:
        randomness.seed(self._report)
        training.watch_module_calls(self._on_call)
        training.divert_outside_compiled_code(torch.autograd.backward, self._on_backward)
        training.watch_optimizer_steps(self._before_step, self._after_step)
        divert(torch.optim.Optimizer.add_param_group, self._on_optimizer)
        saves.watch(self._plan.began, self._on_save)
        atexit.register(self._write_report)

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
        if self._thread.is_unwatched or is_wrapped or (is_outermost and not self._is_ours(args[0])):
            return original(*args, **kwargs)
        try:
            if not self._names.of(module):
                self._side.meet(self._names.meet(module, inside[-1] if inside else None))
            if training.is_compiled_module(args[0]):
                self._report.compiled.update(self._names.all_of(module))
            call = partial(self._call, original, module, list(args), kwargs)
            return self._outermost_call(call, module, args, kwargs) if is_outermost else call()[0]
        except DiskFull:
            self._stop("disk")

    def _call(self, original: Callable[..., Any], module: nn.Module, args: list[Any], kwargs: Any) -> tuple[Any, int]:
        """Its result, and the number of the call on the tape that it stands for, or -1."""
        name = self._names.of(module, *self._thread.inside[-1:])
        inputs = nesting.inputs(module, tuple(args[1:]), kwargs)
        active = None if self._thread.is_unwatched else self._calls.begin(name, module, inputs, self._trains)
        self._thread.inside.append(name)
        try:
            if active is None:
                return original(*args, **kwargs), -1
            if not training.is_in_backward():
                with self._unwatched():
                    inspection.inspect(self._side, self._weights, active.call, module, (args[1:], kwargs))
            return self._calls.run(
                active, lambda: original(*args, **kwargs), [args, kwargs], inputs
            ), active.call.number
        finally:
            self._thread.inside.pop()

    def _outermost_call(self, call: Callable[[], tuple[Any, int]], module: nn.Module, args: Any, kwargs: Any) -> Any:
        weights = list(module.parameters())
        tensors = [*weights, *nesting.inputs(module, args[1:], kwargs).values()]
        trains = torch.is_grad_enabled() and any(each.requires_grad for each in tensors)
        verdict = self._pace.admit(self._names.of(module), trains=trains, has_weights=bool(weights))
        if verdict == "stop":
            self._stop("steps")
        if verdict == "leave out":
            self._report.passes_left_out += bool(weights)
            with self._unwatched():
                return call()[0]
        if not self._in_a_model.acquire(blocking=False):
            self._refuse("the script runs models in several threads at once")
        try:
            if self._calls.epoch[0] != self._pace.step:
                self._calls.epoch = (self._pace.step, 0)
            self._trains = trains
            with torch.no_grad():
                self._weights.before_call(self._names.root_of(module))
            result, number = call()
            if number >= 0:
                with torch.no_grad():
                    self._weights.after_call(module, number)
                self._reach(Moment("call", self._pace.step, number))
            return result
        finally:
            self._in_a_model.release()

    def _is_ours(self, module: nn.Module | None = None) -> bool:
        """Whether this is the one process that is compared. Others may load and transform data."""
        has_weights = module is not None and next(module.parameters(), None) is not None
        if isinstance(module, nn.DataParallel) and len(module.device_ids) > 1:
            self._refuse("the script uses nn.DataParallel on several GPUs; set CUDA_VISIBLE_DEVICES=0")
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            if (ranks := torch.distributed.get_world_size()) > 1:
                self._refuse(f"the script has {ranks} ranks, and diff follows only one; run it with one")
        if torch.utils.data.get_worker_info() or (
            torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()
        ):
            return False
        if not has_weights and module is not None and threading.current_thread() is not threading.main_thread():
            return False
        if self._process is None:
            with suppress(FileExistsError):
                (self._plan.folder / CLAIM_FILE).touch(exist_ok=False)
                self._process = os.getpid()
        if self._process != os.getpid() and has_weights:
            self._refuse("the command runs models in several processes, and diff follows only one")
        return self._process == os.getpid()

    def _is_at_the_top(self) -> bool:
        is_nested = self._thread.inside or self._thread.is_unwatched or training.is_in_backward()
        return not is_nested and self._is_ours()

    def _on_backward(self, original: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        if not self._is_at_the_top():
            return original(*args, **kwargs)
        try:
            self._exchange_loss(args[0] if args else kwargs["tensors"])
            result = original(*args, **kwargs)
            with torch.no_grad():
                self._weights.after_backward()
        except DiskFull:
            self._stop("disk")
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
        if self._thread.optimizers > 1 or not self._is_at_the_top():
            return None

        def then_exchange(closure: Callable[[], Any]) -> Any:
            loss = closure()
            self._update(self._weights.before_update, optimizer)
            return loss

        if self._weights.updates_of(optimizer) >= self._plan.steps:
            self._stop("steps")
        if len(args) > 1 and callable(args[1]):
            return (args[0], partial(then_exchange, args[1]), *args[2:]), kwargs
        if callable(kwargs.get("closure")):
            return args, {**kwargs, "closure": partial(then_exchange, kwargs["closure"])}
        return self._update(self._weights.before_update, optimizer)

    def _after_step(self, optimizer: Any, *_: Any) -> None:
        self._thread.optimizers -= 1
        if self._thread.optimizers or not self._is_at_the_top():
            return
        self._update(self._weights.after_update, optimizer)
        if type(optimizer).__name__ not in self._report.optimizers:
            self._report.optimizers.append(type(optimizer).__name__)
        self._reach(Moment("update", self._calls.epoch[0], self._weights.moved))
        self._pace.updates = max(self._weights.updates.values(), default=0)
        self._pace.note_training()

    def _update(self, exchange: Callable[[Any], None], optimizer: Any) -> None:
        try:
            with torch.no_grad():
                exchange(optimizer)
        except DiskFull:
            self._stop("disk")

    def _reach(self, moment: Moment) -> None:
        self._report.moments.append(moment)
        if moment == self._plan.last_moment:
            self._stop("last")

    def _on_save(self, what: str) -> None:
        """Until its first call the script holds only its own values, and may be preparing its data."""
        if self._process is not None and not torch.utils.data.get_worker_info():
            self._stop("save", what)

    def _stop(self, why: Any, detail: str = "") -> NoReturn:
        self._report.stop, self._report.stop_detail = why, detail
        self._write_report()
        _wait_to_be_killed()

    def _refuse(self, why: str) -> NoReturn:
        self._publish(REFUSAL_FILE, why.encode())
        _wait_to_be_killed()

    def _write_report(self) -> None:
        if self._process is None or (self._process != os.getpid() and not self._report.stop):
            return
        report = self._report
        report.modules = self._names.facts
        report.peak_gpu_bytes = torch.cuda.max_memory_reserved() if torch.cuda.is_initialized() else 0
        for name, module in list(sys.modules.items()):
            if "." not in name and (file := getattr(module, "__dict__", {}).get("__file__")):
                report.packages[name] = (file, str(vars(module).get("__version__", "")))
        if isinstance(self._side, Recorder):
            self._side.save()
        elif isinstance(self._side, Follower):
            self._weights.note_missing_updates(self._side)
        self._publish(REPORT_FILE, pickle.dumps(report))

    def _publish(self, name: str, content: bytes) -> None:
        unfinished = self._plan.folder / f"{name}.{os.getpid()}"
        unfinished.write_bytes(content)
        unfinished.rename(self._plan.folder / name)


def _wait_to_be_killed() -> NoReturn:
    """By the stage. An exception would let `finally` blocks and exit handlers run, and those often save."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
    while True:
        with suppress(BaseException):
            time.sleep(60)

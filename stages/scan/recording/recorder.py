"""Deciding which calls to keep, and keeping them. The workload's arguments and results pass through untouched."""

import os
import sys
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from types import FrameType, FunctionType
from typing import Any

import torch

from ...checker.core import errors
from ...internals import dispatch, triton_hooks
from ...internals.functions import is_in_backward
from ...internals.imports import is_within
from ...internals.operators import declared_arguments
from . import arguments, snapshots
from .arguments import Unrecordable
from .brake import Brake
from .journal import COMPILED, Call, Journal, Obstacle, Target

# A call above the first limit is kept only for want of a smaller one.
SMALL_CALL_BYTES = 8 << 20
LARGEST_CALL_BYTES = 2 << 30
BYTES_PER_TARGET = 96 << 20
BYTES_IN_ALL = 4 << 30
NEW_CALLS_PER_TARGET = 96
_CALLS_READ_FOR_VALUES = 200
_WASTED_SNAPSHOTS = 32
_COUNTED_SINGLY = 32
_OBSTACLES_TOLD_APART = 32
_AUTOCAST_NAMES = {torch.bfloat16: "bf16", torch.float16: "fp16"}
_OUTPUT_NAMES = ("out", "output", "dst", "dest")


@dataclass
class _Entered:
    """A call that is under way. `call` is set if it is new, and `snapshot` if it is also to be kept."""

    target: Target
    callee: Any
    obstacle: Obstacle | None = None
    #: Whether the next function inside it is recorded in its place.
    gives_way: bool = False
    reached_kernel: bool = False
    tensors: dict[str, torch.Tensor] = field(default_factory=dict)
    call: Call | None = None
    snapshot: dict[str, Any] | None = None


class _Thread(threading.local):
    def __init__(self) -> None:
        self.stack: list[_Entered] = []


class Recorder:
    def __init__(self, journal: Journal, packages: list[str], brake: Brake | None) -> None:
        self.journal, self.packages, self._brake = journal, packages, brake
        self._thread = _Thread()
        self._lock = threading.RLock()
        self._said: set[tuple[Any, ...]] = set()
        self._returned: Counter[Target] = Counter()
        self._wasted: Counter[Target] = Counter()
        self._obstacles: defaultdict[Target, list[Obstacle]] = defaultdict(list)
        os.register_at_fork(after_in_child=self._renew_lock)

    def run(
        self, callee: Any, function: Callable[..., Any], args: Any, kwargs: Any, target: Target | None = None
    ) -> Any:
        """`callee` gives the signature. Without a `target`, it is an autograd.Function."""
        entered = self.enter(callee, target, args, kwargs)
        if entered is None:
            return function(*args, **kwargs)
        stack = self._thread.stack
        stack.append(entered)
        try:
            result = function(*args, **kwargs)
        except Exception as error:
            self.note_error(entered, error)
            raise
        finally:
            stack.pop()
        self.leave(entered, result)
        return result

    def enter(self, callee: Any, target: Target | None, args: Any, kwargs: Any) -> _Entered | None:
        target = target or Target("autograd", callee.__module__, callee.__qualname__)
        if target.kind == "function" and (self._responsible() or is_in_backward()):
            return None
        if target.kind != "function" or self._returned[target]:  # a plain function may have no kernel in it
            self._stop_if_asked(is_between_calls=not self._responsible())
        entered = _Entered(target, callee)
        with self._unnoticed(target):
            if target.kind != "function":
                self._note_reached(target)
            try:
                self._describe(entered, args, kwargs)
            except Unrecordable as obstacle:
                entered.obstacle = Obstacle(str(obstacle), obstacle.options)
                entered.gives_way = obstacle.options is None
            except Exception as error:
                entered.obstacle = _own_error(error)
        return entered

    def leave(self, entered: _Entered, result: Any) -> None:
        """For a call that returned. One that raised is not kept."""
        target = entered.target
        if target.kind == "function" and not entered.reached_kernel:
            self._wasted[target] += entered.snapshot is not None
            return
        with self._unnoticed(target):
            self._count(target)
            if target.kind != "function":
                self._note_caller(target)
            if entered.obstacle:
                self._note_obstacle(target, entered.obstacle)
            if entered.call and not entered.gives_way:
                self._keep(entered, entered.call, result)

    def note_error(self, entered: _Entered, error: Exception) -> None:
        """So that the coverage table can say why a function that launches kernels has no call."""
        has_kernel = entered.reached_kernel or entered.target.kind != "function"
        if has_kernel and ("raised", entered.target) not in self._said:
            self._said.add(("raised", entered.target))
            with self._unnoticed():
                self.journal.write("raised", entered.target, text=errors.describe(error, withheld=()))

    def launched(self, launched: Any, frame: FrameType) -> None:
        if not self._responsible():
            self._stop_if_asked(is_between_calls=False)
        with self._unnoticed():
            kernel = launched.fn
            if triton_hooks.is_a(launched, "InterpretedFunction"):
                self._say_once("fact", name="interpreted")
            self._say_once("kernel", name=f"{kernel.__module__}.{kernel.__name__}")
            if entered := self._responsible():
                entered.reached_kernel = True
                self._note_reached(entered.target)
                self._say_once("launches", entered.target)
            elif self._thread.stack:
                self._thread.stack[-1].reached_kernel = True
            elif not is_in_backward():
                self._note_unwrapped_launch(kernel, frame)

    def traced(self, target: Target) -> None:
        """The compiled code still calls an operator, unless it has taken in the operator's kernels."""
        if not self._responsible():
            with self._unnoticed(target):
                self._note_obstacle(target, Obstacle(COMPILED, {} if target.kind == "operator" else None))

    def _stop_if_asked(self, *, is_between_calls: bool) -> None:
        if self._brake and not is_in_backward():
            self._brake.stop_if_asked(is_between_calls=is_between_calls)

    def _responsible(self) -> _Entered | None:
        """The call that answers for a launch: the innermost Function or operator, else the recordable function."""
        for entered in reversed(self._thread.stack):
            if entered.target.kind != "function" or not entered.gives_way:
                return entered
        return None

    @contextmanager
    def _unnoticed(self, target: Target | None = None) -> Iterator[None]:
        """The workload's modes see none of the recorder's tensor operations, and it gets none of its errors."""
        try:
            with self._lock, dispatch.unseen_by_modes():
                yield
        except Exception as error:
            with suppress(OSError):  # a full disk, or a scan that has ended
                if target:
                    self._note_obstacle(target, _own_error(error))
                else:
                    self._say_once("error", text=errors.describe(error))

    def _describe(self, entered: _Entered, args: Any, kwargs: Any) -> None:
        target = entered.target
        if "<locals>" in target.path:
            raise Unrecordable("it is defined inside a function, so another process cannot import it")
        signature = arguments.signature_of(entered.callee, target.kind)
        names = signature.names(len(args))
        named = {**dict(zip(names, args, strict=True)), **kwargs}
        is_forward = target.path.endswith(".forward") and bool(args) and isinstance(args[0], torch.nn.Module)
        module = named.pop(names.pop(0)) if is_forward else None
        entered.tensors = tensors = arguments.require_recordable(named, self.packages)
        options = arguments.options({**signature.defaults, **named})
        _require_eager(options)
        device = "cuda" if any(tensor.is_cuda for tensor in tensors.values()) else "cpu"
        autocast = _AUTOCAST_NAMES.get(torch.get_autocast_dtype(device)) if torch.is_autocast_enabled(device) else None
        read_values = self._returned[target] < _CALLS_READ_FOR_VALUES
        traits = options | arguments.traits(tensors, read_values=read_values)
        traits |= {":device": device, ":autocast": str(autocast)}
        call = Call(target, traits, arguments.cost(tensors), names=names, device=device, autocast=autocast)
        if not self._is_new(call):
            return
        if self._wasted[target] >= _WASTED_SNAPSHOTS and not self._returned[target]:
            return
        shapes = {path: list(tensor.shape) for path, tensor in tensors.items()}
        guarded = self._is_guarded()
        entered.call = replace(call, keywords=list(kwargs), shapes=shapes, guarded=guarded, has_module=is_forward)
        size = arguments.size_in_bytes(tensors)
        if why := self._why_no_room(size):
            entered.obstacle = Obstacle(why, options)
        elif self._is_worth_its_size(call, size):
            entered.snapshot = snapshots.take(named, module)

    def _is_new(self, call: Call) -> bool:
        seen = self.journal.targets[call.target]
        if len(seen.calls) >= NEW_CALLS_PER_TARGET or not seen.is_new(call.traits, call.cost):
            return False
        self.journal.catch_up()  # another process may have seen its like
        return seen.is_new(call.traits, call.cost)

    def _why_no_room(self, size: int) -> str:
        if size > LARGEST_CALL_BYTES:
            return f"its arguments are above {LARGEST_CALL_BYTES >> 30} GiB"
        if self.journal.stored_bytes > BYTES_IN_ALL:
            return f"the recording had reached {BYTES_IN_ALL >> 30} GiB"
        return ""

    def _is_worth_its_size(self, call: Call, size: int) -> bool:
        kept = self.journal.targets[call.target].kept
        if size <= SMALL_CALL_BYTES and sum(other.file_bytes for other in kept) < BYTES_PER_TARGET:
            return True
        return all(2 * call.cost <= other.cost for other in kept)

    def _is_guarded(self) -> bool:
        return any("contiguous" in frame.f_code.co_names for frame in self._package_frames(sys._getframe()))

    def _package_frames(self, frame: FrameType | None) -> Iterator[FrameType]:
        while frame:
            if is_within(frame.f_globals.get("__name__", ""), self.packages):
                yield frame
            frame = frame.f_back

    def _keep(self, entered: _Entered, call: Call, result: Any) -> None:
        if call.device == "cuda":
            try:
                torch.cuda.synchronize()
            except RuntimeError:
                return  # its kernel failed. The error is sticky, so the workload meets it too
        if entered.snapshot is not None:
            saved = snapshots.saved_tensors(entered.snapshot)
            largest = max(saved.values(), key=lambda tensor: tensor.values.numel())
            path = self.journal.folder / f"{os.getpid()}-{os.urandom(6).hex()}.pt"
            torch.save(entered.snapshot, path)
            call = replace(
                call,
                cost=call.cost + 4 * arguments.PENALTY * (largest.is_unusual() or _shows_nothing(result)),
                file=path.name,
                file_bytes=path.stat().st_size,
                in_place=_meant_to_overwrite(entered, saved, result),
            )
        self.journal.write("call", call)
        self.journal.catch_up()

    def _count(self, target: Target) -> None:
        """In batches after the first few, so that a hot loop writes little."""
        self._returned[target] += 1
        if self._returned[target] <= _COUNTED_SINGLY:
            self.journal.write("count", target, calls=1)
        elif self._returned[target] % _COUNTED_SINGLY == 0:
            self.journal.write("count", target, calls=_COUNTED_SINGLY)

    def _note_caller(self, target: Target) -> None:
        caller = self._responsible()
        if caller and caller.target.kind == "function":
            caller.reached_kernel = True
            self._say_once("caller", target, name=caller.target.name)
        else:
            self._say_once("caller", target, name="")

    def _note_unwrapped_launch(self, kernel: FunctionType, frame: FrameType) -> None:
        """So that the coverage table can say why this kernel was not checked."""
        frames = self._package_frames(frame)
        # A package may have its own subclass of Triton's autotuner.
        if launcher := next((each for each in frames if not triton_hooks.is_kernel(each.f_locals.get("self"))), None):
            target = Target("function", launcher.f_globals["__name__"], launcher.f_code.co_qualname)
            why = "it is a method other than a module's `forward`, or is called through a table"
            self._note_obstacle(target, Obstacle(why))
        elif is_within(kernel.__module__, self.packages):
            target = Target("function", kernel.__module__, kernel.__name__)
            self._note_obstacle(target, Obstacle("the workload launches this kernel itself"))

    def _note_reached(self, target: Target) -> None:
        """Before a first call returns, in case it never does."""
        if not self._returned[target] and not self.journal.targets[target].count:
            self._say_once("reached", target)

    def _note_obstacle(self, target: Target, obstacle: Obstacle) -> None:
        said = self._obstacles[target]
        if obstacle in said or self.journal.targets[target].has_kept_like(obstacle.options):
            return
        if len(said) >= _OBSTACLES_TOLD_APART:
            obstacle = Obstacle(obstacle.why)
        if obstacle not in said:
            said.append(obstacle)
            self.journal.write("obstacle", target, why=obstacle.why, options=obstacle.options)

    def _say_once(self, event: str, about: Target | None = None, **fields: str) -> None:
        key = (event, about, *fields.values())
        if key not in self._said:
            self._said.add(key)
            self.journal.write(event, about, **fields)

    def _renew_lock(self) -> None:
        self._lock = threading.RLock()


def _own_error(error: Exception) -> Obstacle:
    return Obstacle(f"the recorder met {errors.describe(error)}")


def _require_eager(options: dict[str, str]) -> None:
    if dispatch.is_under_transform_or_tracer():
        raise Unrecordable("it was called under a transform or a tracer", options)
    if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
        raise Unrecordable("it was called while a CUDA graph was being captured", options)


def _shows_nothing(result: Any) -> bool:
    """Such as a loss whose labels are all ignored: any kernel that returns zeros would pass."""
    first = result[0] if isinstance(result, tuple) and result else result
    if type(first) is not torch.Tensor or first.layout != torch.strided or first.element_size() == 1:
        return False
    return not bool(first.detach().any())


def _meant_to_overwrite(entered: _Entered, saved: dict[str, snapshots.Saved], result: Any) -> list[str]:
    """The arguments that a caller expects to change. A change to any other is the checker's to report."""
    target = entered.target
    if target.kind == "operator":
        declared = declared_arguments(entered.callee)
        return [argument.name for argument in declared if argument.alias_info and argument.alias_info.is_write]
    returned = result if isinstance(result, tuple) else (result,)
    meant = []
    for path, tensor in entered.tensors.items():
        # A Function returns an input itself, not a view of it, only after `mark_dirty`.
        is_marked_dirty = target.kind == "autograd" and any(output is tensor for output in returned)
        is_by_convention = result is None or target.path.endswith("_") or path in _OUTPUT_NAMES
        if (is_marked_dirty or is_by_convention) and saved[path].differs_from(tensor):
            meant.append(path)
    return meant

"""Deciding which calls to keep, and keeping them. The workload's arguments and results pass through untouched."""

import os
import sys
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import FrameType
from typing import Any

import torch

from ...checker.core import errors
from ...internals import dispatch
from ...internals.functions import is_in_backward
from ...internals.imports import is_within
from ...internals.operators import declared_arguments
from . import arguments, snapshots
from .arguments import Unrecordable
from .brake import Brake
from .journal import Call, Journal, Obstacle, Target

# A call above the first limit is kept only for want of a smaller one.
SMALL_CALL_BYTES = 8 << 20
LARGEST_CALL_BYTES = 2 << 30
BYTES_PER_TARGET = 96 << 20
BYTES_IN_ALL = 4 << 30
_NEW_CALLS_PER_KERNEL, _NEW_CALLS_PER_PLAIN_TARGET = 96, 16
_CALLS_READ_FOR_VALUES = 200
_WASTED_SNAPSHOTS = 32
_COUNTED_SINGLY = 32
_OBSTACLES_TOLD_APART = 32
_AUTOCAST_NAMES = {torch.bfloat16: "bf16", torch.float16: "fp16"}
_OUTPUT_NAMES = ("out", "output", "dst", "dest")


@dataclass
class Entered:
    """A call that is under way. `call` is set if it is new, and `snapshot` if it is also to be kept."""

    target: Target
    callee: Any
    obstacle: Obstacle | None = None
    #: Whether the next function inside it is recorded in its place.
    gives_way: bool = False
    reached_kernel: bool = False
    #: Whether whatever it overwrites is meant to be.
    may_overwrite: bool = False
    tensors: dict[str, torch.Tensor] = field(default_factory=dict)
    call: Call | None = None
    snapshot: dict[str, Any] | None = None


class _Thread(threading.local):
    depth = 0


class Keeper:
    def __init__(self, journal: Journal, packages: list[str], brake: Brake | None) -> None:
        self.journal, self.packages, self._brake = journal, packages, brake
        self.returned: Counter[Target] = Counter()
        #: Snapshots of calls that turned out to be none of those that are recorded.
        self.wasted: Counter[Target] = Counter()
        self._lock, self._thread = threading.RLock(), _Thread()
        self._said: set[tuple[Any, ...]] = set()
        self._obstacles: defaultdict[Target, list[Obstacle]] = defaultdict(list)
        os.register_at_fork(after_in_child=self._renew_lock)

    def stop_if_asked(self, *, is_between_calls: bool) -> None:
        if self._brake and not is_in_backward():
            self._brake.stop_if_asked(is_between_calls=is_between_calls)

    def is_at_work(self) -> bool:
        """The package's code is then called for the recorder, as to pickle an object, and not for the workload."""
        return self._thread.depth > 0

    @contextmanager
    def unnoticed(self, target: Target | None = None) -> Iterator[None]:
        """The workload's modes see none of the recorder's tensor operations, and it gets none of its errors."""
        self._thread.depth += 1
        try:
            with self._lock, dispatch.unseen_by_modes():
                yield
        except Exception as error:
            with suppress(OSError):  # a full disk, or a scan that has ended
                if target:
                    self.note_obstacle(target, _own_error(error))
                else:
                    self.say_once("error", text=errors.describe(error, withheld=()))
        finally:
            self._thread.depth -= 1

    def describe(self, entered: Entered, args: Any, kwargs: Any, more_traits: dict[str, str] | None = None) -> None:
        """Takes a snapshot if the call shows something new, or else finds its obstacle."""
        try:
            self._describe(entered, args, kwargs, more_traits or {})
        except Unrecordable as obstacle:
            entered.obstacle = Obstacle(str(obstacle), obstacle.options)
            entered.gives_way = obstacle.options is None
        except Exception as error:
            entered.obstacle = _own_error(error)

    def _describe(self, entered: Entered, args: Any, kwargs: Any, more_traits: dict[str, str]) -> None:
        target = entered.target
        if "<locals>" in target.path:
            raise Unrecordable("it is defined inside a function, so another process cannot import it")
        signature = arguments.signature_of(entered.callee, target.kind)
        names = signature.names(len(args))
        named = {**dict(zip(names, args, strict=True)), **kwargs}
        is_forward = target.path.endswith(".forward") and bool(args) and isinstance(args[0], torch.nn.Module)
        module = named.pop(names.pop(0)) if is_forward else None
        entered.tensors = tensors = arguments.tensors_of(named)
        if target.kind == "function":  # the next launcher inside it is a better subject
            arguments.require_no_object(named, self.packages)
        options = arguments.options({**signature.defaults, **named}, self.packages)
        _require_eager(options)
        device = "cuda" if any(tensor.is_cuda for tensor in tensors.values()) else "cpu"
        autocast = _AUTOCAST_NAMES.get(torch.get_autocast_dtype(device)) if torch.is_autocast_enabled(device) else None
        read_values = self.returned[target] < _CALLS_READ_FOR_VALUES
        traits = options | arguments.traits(tensors, read_values=read_values) | more_traits
        traits |= {":device": device, ":autocast": str(autocast)}
        call = Call(target, traits, arguments.cost(tensors), names=names, device=device, autocast=autocast)
        if not self.is_new(call):
            return
        if self.wasted[target] >= _WASTED_SNAPSHOTS and not self.returned[target]:
            return
        shapes = {path: list(tensor.shape) for path, tensor in tensors.items()}
        guarded = self._is_guarded()
        entered.call = replace(call, keywords=list(kwargs), shapes=shapes, guarded=guarded, has_module=is_forward)
        size = arguments.size_in_bytes(tensors)
        if why := self._why_no_room(size):
            entered.obstacle = Obstacle(why, options)
        elif self._is_worth_its_size(call, size):
            entered.snapshot = snapshots.take(named, module, self.packages)

    def is_new(self, call: Call) -> bool:
        seen = self.journal.targets[call.target]
        most = _NEW_CALLS_PER_KERNEL if call.target.is_kernel else _NEW_CALLS_PER_PLAIN_TARGET
        if len(seen.calls) >= most or not seen.is_new(call.traits, call.cost):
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
        return any("contiguous" in frame.f_code.co_names for frame in self.package_frames(sys._getframe()))

    def package_frames(self, frame: FrameType | None) -> Iterator[FrameType]:
        while frame:
            if is_within(frame.f_globals.get("__name__", ""), self.packages):
                yield frame
            frame = frame.f_back

    def keep(self, entered: Entered, call: Call, result: Any) -> None:
        if call.device == "cuda":
            try:
                torch.cuda.synchronize()
            except RuntimeError:
                return  # its kernel failed. The error is sticky, so the workload meets it too
        if entered.snapshot is None:
            return self.write(call)
        saved = snapshots.saved_tensors(entered.snapshot)
        largest = max(saved.values(), key=lambda tensor: tensor.values.numel())
        path = self.new_file()
        torch.save(entered.snapshot, path)
        cost = call.cost + 4 * arguments.PENALTY * (largest.is_unusual() or _shows_nothing(result))
        in_place, has_objects = _meant_to_overwrite(entered, saved, result), snapshots.has_objects(entered.snapshot)
        return self.write(replace(call, cost=cost, in_place=in_place, has_objects=has_objects), path)

    def new_file(self) -> Path:
        return self.journal.folder / f"{os.getpid()}-{os.urandom(6).hex()}.pt"

    def write(self, call: Call, file: Path | None = None) -> None:
        self.journal.write("call", replace(call, file=file.name, file_bytes=file.stat().st_size) if file else call)
        self.journal.catch_up()

    def count(self, target: Target) -> None:
        """In batches after the first few, so that a hot loop writes little."""
        self.returned[target] += 1
        if self.returned[target] <= _COUNTED_SINGLY:
            self.journal.write("count", target, calls=1)
        elif self.returned[target] % _COUNTED_SINGLY == 0:
            self.journal.write("count", target, calls=_COUNTED_SINGLY)

    def note_obstacle(self, target: Target, obstacle: Obstacle) -> None:
        said = self._obstacles[target]
        if obstacle in said or self.journal.targets[target].has_kept_like(obstacle.options):
            return
        if len(said) >= _OBSTACLES_TOLD_APART:
            obstacle = Obstacle(obstacle.why)
        if obstacle not in said:
            said.append(obstacle)
            self.journal.write("obstacle", target, why=obstacle.why, options=obstacle.options)

    def has_said(self, event: str, about: Target) -> bool:
        return (event, about) in self._said

    def say_once(self, event: str, about: Target | None = None, **fields: str) -> None:
        key = (event, about, *fields.values())
        if key not in self._said:
            self._said |= {key, (event, about)}
            self.journal.write(event, about, **fields)

    def _renew_lock(self) -> None:
        self._lock = threading.RLock()


def _own_error(error: Exception) -> Obstacle:
    return Obstacle(f"the recorder met {errors.describe(error, withheld=())}")


def why_not_eager() -> str:
    if dispatch.is_under_transform_or_tracer():
        return "it was called under a transform or a tracer"
    if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
        return "it was called while a CUDA graph was being captured"
    return ""


def _require_eager(options: dict[str, str]) -> None:
    if why := why_not_eager():
        raise Unrecordable(why, options)


def _shows_nothing(result: Any) -> bool:
    """Such as a loss whose labels are all ignored: any kernel that returns zeros would pass."""
    first = result[0] if isinstance(result, tuple) and result else result
    if type(first) is not torch.Tensor or first.layout != torch.strided or first.element_size() == 1:
        return False
    return not bool(first.detach().any())


def _meant_to_overwrite(entered: Entered, saved: dict[str, snapshots.Saved], result: Any) -> list[str]:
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
        # These may also write in a replay where the recorded call happened to change nothing.
        is_announced = entered.may_overwrite or (target.path.endswith("_") and path == next(iter(entered.tensors)))
        if is_announced or ((is_marked_dirty or is_by_convention) and saved[path].differs_from(tensor)):
            meant.append(path)
    return meant

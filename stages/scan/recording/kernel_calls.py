"""Recording kernels: autograd Functions, operators, and the outermost function around each launch."""

import threading
from collections.abc import Callable
from types import FrameType, FunctionType
from typing import Any

from ...checker.core import errors
from ...internals import triton_hooks
from ...internals.functions import is_in_backward
from ...internals.imports import is_within
from .journal import COMPILED, Obstacle, Target
from .keeper import Entered, Keeper


class _Thread(threading.local):
    def __init__(self) -> None:
        self.stack: list[Entered] = []


class KernelCalls:
    """`on_kernel` hears of each call that reached a kernel and has returned, with its result."""

    def __init__(self, keeper: Keeper, on_kernel: Callable[[Entered, Any], None]) -> None:
        self._keeper, self._on_kernel = keeper, on_kernel
        self._thread = _Thread()

    def run(self, target: Target, callee: Any, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """`callee` gives the signature."""
        entered = self.enter(target, callee, args, kwargs)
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

    def enter(self, target: Target, callee: Any, args: Any, kwargs: Any) -> Entered | None:
        keeper = self._keeper
        if target.kind == "function" and (self._responsible() or is_in_backward()):
            return None
        if target.kind != "function" or keeper.returned[target]:  # a plain function may have no kernel in it
            keeper.stop_if_asked(is_between_calls=not self._responsible())
        entered = Entered(target, callee)
        with keeper.unnoticed(target):
            if target.kind != "function":
                self._note_reached(target)
            keeper.describe(entered, args, kwargs)
        return entered

    def leave(self, entered: Entered, result: Any) -> None:
        """For a call that returned. One that raised is not kept."""
        keeper, target = self._keeper, entered.target
        if target.kind == "function" and not entered.reached_kernel:
            keeper.wasted[target] += entered.snapshot is not None
            return
        with keeper.unnoticed(target):
            keeper.count(target)
            if target.kind != "function":
                self._note_caller(target)
            if entered.obstacle:
                keeper.note_obstacle(target, entered.obstacle)
            if entered.call and not entered.gives_way:
                keeper.keep(entered, entered.call, result)
            self._on_kernel(entered, result)

    def note_error(self, entered: Entered, error: Exception) -> None:
        """So that the coverage table can say why a function that launches kernels has no call."""
        has_kernel = entered.reached_kernel or entered.target.kind != "function"
        if has_kernel and not self._keeper.has_said("raised", entered.target):
            with self._keeper.unnoticed():
                self._keeper.say_once("raised", entered.target, text=errors.describe(error, withheld=()))

    def launched(self, launched: Any, frame: FrameType) -> None:
        keeper = self._keeper
        if not self._responsible():
            keeper.stop_if_asked(is_between_calls=False)
        with keeper.unnoticed():
            kernel = launched.fn
            if triton_hooks.is_a(launched, "InterpretedFunction"):
                keeper.say_once("fact", name="interpreted")
            if triton_hooks.has_allocator():
                keeper.say_once("fact", name="allocator")
            keeper.say_once("kernel", name=f"{kernel.__module__}.{kernel.__name__}")
            if entered := self._responsible():
                entered.reached_kernel = True
                self._note_reached(entered.target)
                keeper.say_once("launches", entered.target)
            elif self._thread.stack:
                self._thread.stack[-1].reached_kernel = True
            elif not is_in_backward():
                self._note_unwrapped_launch(kernel, frame)

    def traced(self, target: Target) -> None:
        """The compiled code still calls an operator, unless it has taken in the operator's kernels."""
        if not self._responsible():
            with self._keeper.unnoticed(target):
                self._keeper.note_obstacle(target, Obstacle(COMPILED, {} if target.kind == "operator" else None))

    def _responsible(self) -> Entered | None:
        """The call that answers for a launch: the innermost Function or operator, else the recordable function."""
        for entered in reversed(self._thread.stack):
            if entered.target.kind != "function" or not entered.gives_way:
                return entered
        return None

    def _note_caller(self, target: Target) -> None:
        caller = self._responsible()
        if caller and caller.target.kind == "function":
            caller.reached_kernel = True
            self._keeper.say_once("caller", target, name=caller.target.name)
        else:
            self._keeper.say_once("caller", target, name="")

    def _note_unwrapped_launch(self, kernel: FunctionType, frame: FrameType) -> None:
        """So that the coverage table can say why this kernel was not checked."""
        frames = self._keeper.package_frames(frame)
        # A package may have its own subclass of Triton's autotuner.
        if launcher := next((each for each in frames if not triton_hooks.is_kernel(each.f_locals.get("self"))), None):
            target = Target("function", launcher.f_globals["__name__"], launcher.f_code.co_qualname)
            why = "it is a method other than a module's `forward`, or is called through a table"
            self._keeper.note_obstacle(target, Obstacle(why))
        elif is_within(kernel.__module__, self._keeper.packages):
            target = Target("function", kernel.__module__, kernel.__name__)
            self._keeper.note_obstacle(target, Obstacle("the workload launches this kernel itself"))

    def _note_reached(self, target: Target) -> None:
        """Before a first call returns, in case it never does."""
        if not self._keeper.returned[target] and not self._keeper.journal.targets[target].count:
            self._keeper.say_once("reached", target)

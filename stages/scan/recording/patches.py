"""Where the recorder is let in: `Function.apply`, operators, Triton's launches and the package's own functions."""

import functools
import sys
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

import torch
from torch._C._dynamo import eval_frame
from torch.compiler import is_compiling, is_dynamo_compiling

from . import launchers, tracing
from .brake import Brake
from .imports import is_within
from .journal import Journal, Target
from .operators import Operators
from .recorder import Recorder

_LAUNCHING_CLASSES = {"triton.runtime.jit": "JITFunction", "triton.runtime.interpreter": "InterpretedFunction"}


def _hide_from_dynamo(function: Callable[..., Any], *, with_callees: bool = False) -> None:
    """After a graph break, `torch.compile` would compile the recorder too. `torch.compiler.disable` takes a second
    to import, and would also stop it from compiling the workload's code below."""
    action = eval_frame._FrameAction
    strategy = eval_frame._FrameExecStrategy(action.SKIP, action.SKIP if with_callees else action.DEFAULT)
    eval_frame.set_code_exec_strategy(function.__code__, strategy)


class Patches:
    """Patches torch at once, and other modules as they are handed in."""

    def __init__(self, journal: Journal, packages: list[str], brake: Brake | None) -> None:
        self.packages = packages
        self.recorder = Recorder(journal, packages, brake)
        self.operators = Operators(packages)
        self._launchers: set[FunctionType] = set()
        _hide_from_dynamo(Recorder.run)
        steps = (Recorder.enter, Recorder.leave, Recorder.note_error, Recorder.launched, Recorder.traced)
        for method in (*steps, Operators.overload_of, is_within):
            _hide_from_dynamo(method, with_callees=True)
        self._patch_apply()
        self._patch_operator_calls(torch._ops.OpOverload)
        self._patch_operator_calls(torch._ops.OpOverloadPacket)

    def apply_to(self, module: ModuleType) -> None:
        if module.__name__ in _LAUNCHING_CLASSES:
            self._patch_launch(getattr(module, _LAUNCHING_CLASSES[module.__name__]))
        elif module.__name__ == "torch._dynamo.symbolic_convert":
            tracing.watch(module, self.packages, self.recorder.traced)
        else:
            self._wrap_launchers(module)

    def _patch_apply(self) -> None:
        # Older releases of torch write this class method in Python, and newer ones in C++. Both bind in the same way.
        unbound = vars(torch.autograd.Function)["apply"]
        recorder, packages = self.recorder, self.packages

        @functools.wraps(unbound)
        def apply(cls: Any, *args: Any, **kwargs: Any) -> Any:
            original = unbound.__get__(None, cls)
            if is_compiling() or not is_within(cls.__module__, packages):
                return original(*args, **kwargs)
            return recorder.run(cls, original, args, kwargs)

        _hide_from_dynamo(apply)
        torch.autograd.Function.apply = classmethod(apply)  # type: ignore[assignment]

    def _patch_operator_calls(self, operator_class: Any) -> None:
        original, recorder, operators = operator_class.__call__, self.recorder, self.operators

        @functools.wraps(original)
        def call(operator: Any, /, *args: Any, **kwargs: Any) -> Any:
            owned = None if is_dynamo_compiling() else operators.overload_of(operator, args, kwargs)
            if owned is None:
                return original(operator, *args, **kwargs)
            overload, target = owned
            if is_compiling():
                recorder.traced(target)
                return original(operator, *args, **kwargs)
            return recorder.run(overload, functools.partial(original, operator), args, kwargs, target)

        _hide_from_dynamo(call)
        operator_class.__call__ = call

    def _patch_launch(self, kernel_class: Any) -> None:
        original, recorder = kernel_class.run, self.recorder

        @functools.wraps(original)
        def run(kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
            if not kwargs.get("warmup"):
                recorder.launched(kernel, sys._getframe(1))
            return original(kernel, *args, **kwargs)

        _hide_from_dynamo(run)
        kernel_class.run = run

    def _wrap_launchers(self, module: ModuleType) -> None:
        """A launch shows only afterwards which function made it, when its arguments may have been overwritten.
        So every function that could launch one is wrapped beforehand."""
        wrappers: dict[FunctionType, FunctionType] = {}
        for place in launchers.find(module, self.packages, self._launchers):
            if place.function not in wrappers:  # an alias stays the same object
                wrappers[place.function] = self._wrapped(
                    place.function, Target("function", module.__name__, place.path)
                )
            place.replace(wrappers[place.function])
        self._launchers.update(wrappers.values())

    def _wrapped(self, function: FunctionType, target: Target) -> Any:
        recorder = self.recorder

        @functools.wraps(function)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if is_compiling():
                return function(*args, **kwargs)
            return recorder.run(function, function, args, kwargs, target)

        _hide_from_dynamo(wrapper)
        vars(wrapper)["__prepare_scriptable__"] = lambda: function  # what torch.jit.script compiles instead
        return wrapper

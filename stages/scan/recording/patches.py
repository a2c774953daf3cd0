"""Where the recorder is let in: `Function.apply`, operators, Triton's launches and the package's own functions."""

import functools
import sys
from collections.abc import Callable
from types import CodeType, FunctionType, ModuleType
from typing import Any

from torch.compiler import is_compiling

from ...internals import compiler, functions, triton_hooks
from ...internals.compiler import hide_from_dynamo
from ...internals.imports import is_within
from ...internals.operators import Operators
from . import launchers
from .brake import Brake
from .journal import Journal, Target
from .recorder import Recorder


class Patches:
    """Hooks into torch at once, into Triton when it is imported, and into the modules that are handed in."""

    def __init__(self, journal: Journal, packages: list[str], brake: Brake | None) -> None:
        self.packages = packages
        self.recorder = Recorder(journal, packages, brake)
        self._launchers: set[FunctionType] = set()
        hide_from_dynamo(Recorder.run)
        hide_from_dynamo(self._run_operator)
        for method in (Recorder.enter, Recorder.leave, Recorder.note_error, Recorder.traced, _operator, is_within):
            hide_from_dynamo(method, with_callees=True)
        self.operators = Operators(packages, self._run_operator)
        functions.patch_apply(packages, self.recorder.run)
        triton_hooks.add(self._run_kernel)
        compiler.watch_tracing(self._note_traced)

    def _run_operator(self, overload: Any, module: str, call: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        target = _operator(overload, module)
        if is_compiling():
            self.recorder.traced(target)
            return call(*args, **kwargs)
        return self.recorder.run(overload, call, args, kwargs, target)

    def _run_kernel(self, proceed: Callable[[], Any], kernel: Any, _: Any, kwargs: dict[str, Any]) -> Any:
        if triton_hooks.is_bare_kernel(kernel) and not kwargs.get("warmup"):
            self.recorder.launched(kernel, sys._getframe(1))
        return proceed()

    def _note_traced(self, code: CodeType, names: dict[str, Any]) -> None:
        """What `torch.compile` traces never runs as Python, so nothing else would see the call."""
        module = names.get("__name__", "")
        if not is_within(module, self.packages):
            return
        owner, _, method = code.co_qualname.rpartition(".")
        if launchers.is_autograd_function(names.get(owner)):
            if method == "forward":
                self.recorder.traced(Target("autograd", module, owner))
        elif any(triton_hooks.is_kernel(names.get(name)) for name in code.co_names):
            self.recorder.traced(Target("function", module, code.co_qualname))

    def wrap_launchers(self, module: ModuleType) -> None:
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

        hide_from_dynamo(wrapper)
        vars(wrapper)["__prepare_scriptable__"] = lambda: function  # what torch.jit.script compiles instead
        return wrapper


def _operator(overload: Any, module: str) -> Target:
    return Target("operator", module, str(overload))

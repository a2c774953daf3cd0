"""Where the recorder is let in: `Function.apply`, operators, Triton's launches and the package's own functions."""

import inspect
import sys
from collections.abc import Callable
from itertools import filterfalse
from types import CodeType, FunctionType, ModuleType
from typing import Any

from torch.compiler import is_compiling

from ...internals import compiler, functions, triton_hooks
from ...internals.compiler import hide_from_dynamo
from ...internals.diverting import copy_of, divert, is_diverted
from ...internals.imports import is_within
from ...internals.operators import Operators
from . import launchers, offers
from .brake import Brake
from .journal import Journal, Target
from .keeper import Keeper
from .kernel_calls import KernelCalls
from .offers import Offer
from .optimizers import Optimizers
from .plain_calls import PlainCalls

# A diverted call takes up to so many, so a recursive function of the package would else run out early.
_FRAMES_OF_A_CALL = 7


class Patches:
    """Hooks into torch at once, into Triton when it is imported, and into the modules that are handed in."""

    def __init__(self, journal: Journal, packages: list[str], brake: Brake | None) -> None:
        self.packages = packages
        keeper = self._keeper = Keeper(journal, packages, brake)
        self._plain = PlainCalls(keeper, watches=brake is not None)
        self._kernels = KernelCalls(keeper, self._plain.note_kernel)
        self._optimizers = Optimizers(keeper, self._plain)
        self._launchers: set[FunctionType] = set()
        self._offers: dict[CodeType, Offer] = {}
        sys.setrecursionlimit(_FRAMES_OF_A_CALL * sys.getrecursionlimit())
        _hide_the_recorder_from_dynamo(self._run_function, self._run_operator, self._as_a_kernel)
        Operators(packages, self._run_operator)
        functions.patch_apply(packages, self._run_function)
        triton_hooks.add(self._run_kernel)
        triton_hooks.watch_compiled_kernels(self._launched)
        compiler.watch_tracing(self._note_traced)

    def _run_function(self, cls: type, apply: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        target = Target("autograd", cls.__module__, cls.__qualname__)
        return self._plain.run(target, cls, self._as_a_kernel(target, cls, apply), args, kwargs)

    def _run_operator(self, overload: Any, module: str, call: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        target = _operator(overload, module)
        if is_compiling():
            self._kernels.traced(target)
            return call(*args, **kwargs)
        return self._plain.run(target, overload, self._as_a_kernel(target, overload, call), args, kwargs)

    def _as_a_kernel(self, target: Target, callee: Any, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            return self._kernels.run(target, callee, function, args, kwargs)

        hide_from_dynamo(call)
        return call

    def _run_kernel(self, proceed: Callable[[], Any], kernel: Any, _: Any, kwargs: dict[str, Any]) -> Any:
        if triton_hooks.is_bare_kernel(kernel) and not kwargs.get("warmup"):
            self._launched(kernel)
        return proceed()

    def _launched(self, kernel: Any) -> None:
        self._kernels.launched(kernel, sys._getframe(1))

    def _note_traced(self, code: CodeType, names: dict[str, Any]) -> None:
        """What `torch.compile` traces never runs as Python, so nothing else would see the call."""
        module = names.get("__name__", "")
        if not is_within(module, self.packages):
            return
        owner, _, method = code.co_qualname.rpartition(".")
        if offers.is_autograd_function(names.get(owner)):
            if method == "forward":
                self._kernels.traced(Target("autograd", module, owner))
        elif any(triton_hooks.is_kernel(names.get(name)) for name in code.co_names):
            self._kernels.traced(Target("function", module, code.co_qualname))
        elif code in self._offers:
            self._plain.traced(self._offers[code])

    def divert_functions(self, module: ModuleType) -> None:
        """A launch shows only afterwards which function made it, when its arguments may have been overwritten.
        So every function that could launch one is diverted beforehand, as is all that the module offers."""
        with self._keeper.unnoticed():
            launching, offered = launchers.find(module, self.packages, self._launchers), offers.find(module)
            for function in filterfalse(is_diverted, launching | offered):
                if function in launching:
                    # Only under its own name. What a table dispatches to is one backend of a kernel, not the kernel.
                    by_name, path = copy_of(function), launching[function]
                    self._divert(by_name, Target("function", module.__name__, path), offered.get(function))
                    launchers.replace(module, path, function, by_name)
                    self._launchers.add(by_name)
                if function in offered:
                    self._divert(function, None, offered[function])

    def _divert(self, function: FunctionType, launcher: Target | None, offer: Offer | None) -> None:
        def run(original: FunctionType, args: Any, kwargs: Any) -> Any:
            call = self._as_a_kernel(launcher, original, original) if launcher else original
            if offer is None:
                return call(*args, **kwargs)
            if offer.role == "construction":
                return self._optimizers.construct(original, args, kwargs)
            if offer.role == "step":
                return self._optimizers.step(original, args, kwargs)
            return self._plain.run(offer, original, call, args, kwargs)

        if offer and offer.role in ("function", "forward") and hasattr(inner := inspect.unwrap(function), "__code__"):
            self._offers[inner.__code__] = offer
        hide_from_dynamo(run)
        divert(function, run)


def _hide_the_recorder_from_dynamo(*entrances: Any) -> None:
    """What calls the workload's own code must leave that to be compiled."""
    calling = (KernelCalls.run, PlainCalls.run, PlainCalls.run_as_one, Optimizers.step, Optimizers.construct)
    of_kernels = (
        KernelCalls.enter,
        KernelCalls.leave,
        KernelCalls.note_error,
        KernelCalls.traced,
        _operator,
        is_within,
    )
    of_others = (
        Keeper.is_at_work,
        PlainCalls.enter,
        PlainCalls.leave,
        PlainCalls.follow,
        PlainCalls.stop_following,
        Optimizers.leave,
    )
    for method in (*entrances, *calling):
        hide_from_dynamo(method)
    for method in (*of_kernels, *of_others, Optimizers.note_options):
        hide_from_dynamo(method, with_callees=True)


def _operator(overload: Any, module: str) -> Target:
    return Target("operator", module, str(overload))

"""Watching and steering the launches of Triton kernels, and watching the calls of compiled extensions."""

import inspect
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch

from . import gpu_stack, reachable, triton_hooks
from .autotuning import TUNED, TunedCall, forcing_lines
from .compiler import hide_from_dynamo
from .reachable import own_kernels
from .triton_hooks import is_a, is_bare_kernel, layers

__all__ = ["TUNED", "Launch", "Launches", "forcing_lines", "is_compiling", "own_kernels", "path_of", "untuned"]

# The second frame waits for another process to compile.
_COMPILING = re.compile(r'triton/compiler/compiler\.py", line \d+ in compile|triton_sharing\.py", line \d+ in locked')
_TF32_INSTRUCTION = re.compile(r"mma\S*[.:]tf32\b")
_DOT_OF_FP32 = re.compile(r"inputPrecision = (\w+)[^\n]*xf32> \* ")


@dataclass(frozen=True)
class Launch:
    """A kernel, and the compile-time constants that its caller chose."""

    kernel: str
    constants: tuple[tuple[str, Any], ...]


def path_of(launches: frozenset[Launch]) -> frozenset[Launch]:
    """The launches without their block sizes: which kernels ran, and with which switches."""
    return frozenset(
        Launch(launch.kernel, tuple((name, value) for name, value in launch.constants if type(value) is not int))
        for launch in launches
    )


def is_compiling(stack: str) -> bool:
    """Of a process whose stack this is."""
    return bool(_COMPILING.search(stack))


def _plain(constant: Any) -> Any:
    return constant if isinstance(constant, bool | int | float | str | None) else str(constant)


@cache
def _constant_names(function: Callable[..., Any]) -> tuple[list[str], set[str]]:
    parameters = inspect.signature(function).parameters
    return list(parameters), {name for name, each in parameters.items() if "constexpr" in str(each.annotation)}


@cache
def _uses_tf32(compiled: Any) -> bool:
    """tf32x3 has the same instructions, but is nearly fp32. Gluon has no such option, and no TTIR."""
    precisions = _DOT_OF_FP32.findall(compiled.asm.get("ttir", ""))
    is_made_up_for = "tf32x3" in precisions and "tf32" not in precisions
    return bool(_TF32_INSTRUCTION.search(compiled.asm["ptx"])) and not is_made_up_for


def _has_a_choice(kernel: Any) -> bool:
    return is_a(kernel, "Autotuner") and len(kernel.configs) > 1


class Launches:
    """An autotuner runs the first config that can run, unless one is forced: tuning would compile them all."""

    def __init__(self) -> None:
        self.found: set[Launch] = set()
        #: The Python function of each Triton kernel, in the order of the launches.
        self.functions: list[Callable[..., Any]] = []
        self.nearby: set[str] = set()
        self.uses_tf32 = False
        self.most_configs = 0
        #: What could not be steered or seen.
        self.gaps: set[str] = set()
        self._config: int | str | None = None
        self._was_asked = self._was_forced = False
        self._tuned: set[str] = set()

    @contextmanager
    def forcing(self, config: int | str) -> Iterator[None]:
        """The config at this position, or TUNED."""
        self._config, self._was_asked = config, True
        try:
            yield
        finally:
            self._config = None

    @property
    def has_skipped_its_config(self) -> bool:
        return self._was_asked and not self._was_forced

    @contextmanager
    def watching(self, candidate: Any = None) -> Iterator[None]:
        """The kernels in the candidate's own module are `nearby`, even if it launches none."""
        if candidate is not None:
            self.nearby |= reachable.kernels_in(reachable.module_of(candidate))
        has_extensions = candidate is not None and reachable.reached_by(candidate).extension_functions
        with triton_hooks.added(self._run), self._watching_extensions() if has_extensions else nullcontext():
            yield

    @contextmanager
    def _watching_extensions(self) -> Iterator[None]:
        """A compiled function cannot be patched, but a profiler is told of its calls."""

        def profile(_: Any, event: str, function: Any) -> None:
            if event == "c_call" and reachable.is_extension_function(function):
                self.found.add(Launch(function.__name__, ()))

        hide_from_dynamo(profile, with_callees=True)
        before: Any = sys.getprofile()
        with torch.autograd.set_multithreading_enabled(False):  # it sees only this thread
            sys.setprofile(profile)
            try:
                yield
            finally:
                if is_a(before, "Profiler"):  # cProfile's
                    before.enable()
                else:
                    sys.setprofile(before)

    def _run(self, proceed: Callable[[], Any], kernel: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if is_bare_kernel(kernel):
            return self._launch(proceed, kernel.fn, args, kwargs)
        launches_before = len(self.functions)
        result = self._tune(proceed, kernel, args, kwargs)
        function = layers(kernel)[-1]
        if len(self.functions) == launches_before and inspect.isfunction(function):
            self._note(function, args, kwargs)  # from the wrapper's own cache of compiled kernels
            if any(map(_has_a_choice, layers(kernel))):
                self._note_unsteered(kernel)
        return result

    def _launch(self, proceed: Callable[[], Any], function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        stack_size = gpu_stack.size()
        compiled = proceed()
        self._note(function, args, kwargs)
        if is_a(compiled, "CompiledKernel"):  # the interpreter compiles nothing
            gpu_stack.shrink_after(compiled, stack_size)
            self.uses_tf32 |= _uses_tf32(compiled)
        return compiled

    def _note(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        names, constants = _constant_names(function)
        passed = dict(zip(names, args, strict=False)) | kwargs
        chosen = sorted(constants.intersection(passed) - self._tuned)
        values = (getattr(passed[name], "value", passed[name]) for name in chosen)
        self.found.add(Launch(function.__name__, tuple(zip(chosen, map(_plain, values), strict=True))))
        self.functions.append(function)
        self.nearby |= reachable.kernels_in(function.__module__)

    def _tune(self, proceed: Callable[[], Any], tuner: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not _has_a_choice(tuner):
            return proceed()
        call = TunedCall(proceed, tuner, args, kwargs)
        self.most_configs = max(self.most_configs, len(tuner.configs), len(call.configs))
        self._tuned = {name for config in call.configs for name in config.kwargs}
        try:
            result = call.run(self._config)
        finally:
            self._tuned = set()
        if call.was_obeyed:
            self._was_forced |= call.tried == self._config
        else:
            self._note_unsteered(tuner)
        return result

    def _note_unsteered(self, wrapper: Any) -> None:
        missed = "autotune's trial runs were not made" if self._config == TUNED else "autotune configs were not forced"
        name = layers(wrapper)[-1].__name__
        self.gaps.add(f"{missed} for {name}, as its {type(wrapper).__name__} chooses a config in its own way")


def untuned() -> AbstractContextManager[None]:
    """For work whose speed is not measured. The autotuner learns nothing from it, and so still tunes a later call."""
    return triton_hooks.added(Launches()._tune)

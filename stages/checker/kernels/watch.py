"""Watching and steering what runs beneath a candidate: Triton's launches, torch.compile, TF32 and fresh memory."""

import inspect
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cache
from typing import Any

import torch

from . import gpu_stack, keywords
from .evidence import Launch
from .point import TUNED

_RECOMPILES = 4096
_GAVE_UP_COMPILING = ("WON'T CONVERT", "recompile_limit", "cache_size_limit")
# The errors for which Triton's autotuner passes over a config.
_SKIPS_A_CONFIG = ("OutOfResources", "CompileTimeAssertionFailure", "PTXASError")


@contextmanager
def _wrapping_run(module: str, class_name: str, wrapper: Callable[..., Any]) -> Iterator[None]:
    """Does nothing until something else has imported Triton."""
    owner = getattr(sys.modules.get(f"triton.runtime.{module}"), class_name, None)
    if owner is None:
        yield
        return
    original = owner.run
    owner.run = lambda *args, **kwargs: wrapper(original, *args, **kwargs)
    try:
        yield
    finally:
        owner.run = original


@cache
def _constant_names(function: Callable[..., Any]) -> tuple[list[str], set[str]]:
    parameters = inspect.signature(function).parameters
    return list(parameters), {name for name, each in parameters.items() if "constexpr" in str(each.annotation)}


@cache
def _uses_tf32(compiled: Any) -> bool:
    return ".tf32" in getattr(compiled, "asm", {}).get("ptx", "")


@cache
def _kernels_in(module_name: str) -> frozenset[str]:
    """Those that ask which program they are. The rest are only called from other kernels."""
    found = set()
    for value in vars(sys.modules[module_name]).values() if module_name in sys.modules else ():
        if type(value).__module__.startswith("triton.runtime") and hasattr(value, "fn"):
            while hasattr(value, "fn"):
                value = value.fn
            if value.__module__ == module_name and "program_id" in value.__code__.co_names:
                found.add(value.__name__)
    return frozenset(found)


class Launches:
    """`config` is the position of the autotune config to force, or TUNED. By default the first that can run is taken:
    tuning would compile every config again for each case."""

    def __init__(self, config: int | str | None = None) -> None:
        self.found: set[Launch] = set()
        self.nearby: set[str] = set()
        self.uses_tf32 = False
        self.most_configs = 0
        self.was_forced = False
        self._config = config
        self._tuned: set[str] = set()

    @contextmanager
    def watching(self) -> Iterator[None]:
        with (
            _wrapping_run("jit", "JITFunction", self._launch),
            _wrapping_run("interpreter", "InterpretedFunction", self._launch),
            _wrapping_run("autotuner", "Autotuner", self._tune),
        ):
            yield

    def _launch(self, original: Any, kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
        names, constants = _constant_names(kernel.fn)
        passed = dict(zip(names, args, strict=False)) | kwargs
        chosen = sorted(constants.intersection(passed) - self._tuned)
        values = (getattr(passed[name], "value", passed[name]) for name in chosen)
        launch = Launch(kernel.fn.__name__, tuple(zip(chosen, map(keywords.label, values), strict=True)))
        stack_size = gpu_stack.size()
        compiled = original(kernel, *args, **kwargs)
        gpu_stack.shrink_after(compiled, stack_size)
        self.found.add(launch)
        self.nearby |= _kernels_in(kernel.fn.__module__)
        self.uses_tf32 |= _uses_tf32(compiled)
        return compiled

    def _tune(self, original: Any, tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
        every = tuner.configs
        self.most_configs = max(self.most_configs, len(every))
        self._tuned = {name for config in every for name in config.kwargs}
        try:
            for config in self._to_force(tuner, args, kwargs):
                tuner.configs = [config]
                try:
                    result = original(tuner, *args, **kwargs)
                except Exception as error:
                    if type(error).__name__ not in _SKIPS_A_CONFIG:
                        raise
                else:
                    self.was_forced |= every.index(config) == self._config
                    return result
            tuner.configs = every
            if self._config == TUNED:
                tuner.cache.clear()  # or the trial runs, which can corrupt an output, would be skipped
                self.was_forced = True
            return original(tuner, *args, **kwargs)
        finally:
            tuner.configs, self._tuned = every, set()

    def _to_force(self, tuner: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        """Never one that the kernel's author prunes."""
        every = tuner.configs
        if isinstance(self._config, str) or len(every) < 2:
            return []
        tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
        allowed = list(tuner.prune_configs(kwargs))
        # A kernel that has no such config, or cannot run it, runs its first.
        wanted = [] if self._config is None else every[self._config : self._config + 1]
        return [config for config in (*wanted, *every) if config in allowed]


def untuned() -> AbstractContextManager[None]:
    """For work whose speed is not measured. The autotuner learns nothing from it, and so still tunes a later call."""
    return _wrapping_run("autotuner", "Autotuner", Launches()._tune)


def _is_compiled(candidate: Any) -> bool:
    return hasattr(candidate, "_torchdynamo_orig_callable") and not getattr(candidate, "_torchdynamo_disable", False)


class Compiler(logging.Handler):
    """Once torch.compile has given up on a function, it runs it eagerly without another word."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.gave_up = ""

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if any(sign in message for sign in _GAVE_UP_COMPILING):
            self.gave_up = message.strip().splitlines()[0]

    @contextmanager
    def watching(self, candidate: Any) -> Iterator[None]:
        """Many cases need many compilations: far more than the limit that suits a training run."""
        dynamo, logger = sys.modules.get("torch._dynamo"), logging.getLogger("torch._dynamo.convert_frame")
        with ExitStack() as stack:
            if dynamo:
                limits = {"recompile_limit": _RECOMPILES, "accumulated_recompile_limit": _RECOMPILES}
                stack.enter_context(dynamo.config.patch(limits))
                if dynamo.config.disable and _is_compiled(candidate):
                    self.gave_up = "compiling is switched off"
            logger.addHandler(self)
            stack.callback(logger.removeHandler, self)
            yield


@contextmanager
def without_tf32(device: str) -> Iterator[None]:
    with ExitStack() as stack:
        backends: list[Any] = [torch.backends.cudnn, torch.backends.cuda.matmul] if device == "cuda" else []
        for backend in backends:
            with suppress(RuntimeError):  # torch refuses this switch to a program that has used its newer one
                if backend.allow_tf32:
                    backend.allow_tf32 = False
                    stack.callback(setattr, backend, "allow_tf32", True)
        yield


@contextmanager
def poisoned_memory() -> Iterator[None]:
    """In deterministic mode torch fills every uninitialised tensor with NaN, on any device."""
    before = torch.are_deterministic_algorithms_enabled(), torch.is_deterministic_algorithms_warn_only_enabled()
    # The public switch would import all of Inductor.
    torch._C._set_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch._C._set_deterministic_algorithms(before[0], warn_only=before[1])

"""Watching and steering the launches of Triton kernels."""

import inspect
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

from . import gpu_stack

#: In place of a config's position: the autotuner chooses, after trying them all.
TUNED = "tuned"
# The second frame waits for another process to compile.
_COMPILING = re.compile(r'triton/compiler/compiler\.py", line \d+ in compile|triton_sharing\.py", line \d+ in locked')
# The errors for which Triton's autotuner passes over a config.
_SKIPS_A_CONFIG = ("OutOfResources", "CompileTimeAssertionFailure", "PTXASError")


@dataclass(frozen=True)
class Launch:
    """A Triton kernel, and the compile-time constants that its caller chose."""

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
        #: The Python function of each kernel, in the order of the launches.
        self.functions: list[Callable[..., Any]] = []
        self.nearby: set[str] = set()
        self.uses_tf32 = False
        self.most_configs = 0
        self.was_forced = False
        self._config = self._wanted = config
        self._tuned: set[str] = set()

    @contextmanager
    def forcing(self, config: int | str) -> Iterator[None]:
        self._config = self._wanted = config
        try:
            yield
        finally:
            self._config = None

    @property
    def has_skipped_its_config(self) -> bool:
        return self._wanted is not None and not self.was_forced

    @contextmanager
    def watching(self, candidate: Any = None) -> Iterator[None]:
        """The kernels in the candidate's own module are `nearby`, even if it launches none."""
        self.nearby |= _kernels_in(getattr(candidate, "__module__", None) or "")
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
        launch = Launch(kernel.fn.__name__, tuple(zip(chosen, map(_plain, values), strict=True)))
        stack_size = gpu_stack.size()
        compiled = original(kernel, *args, **kwargs)
        gpu_stack.shrink_after(compiled, stack_size)
        self.found.add(launch)
        self.functions.append(kernel.fn)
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


def forcing_lines(config: str) -> list[str]:
    """For a reproducer: the config runs whose position this Python expression gives, as under `Launches`."""
    return [
        "from triton.runtime.autotuner import Autotuner  # one config runs, as in the audit",
        f"chosen = lambda tuner: tuner.configs[{config} :][:1] or tuner.configs[:1]",
        "Autotuner.prune_configs = lambda tuner, _: chosen(tuner)",
        "for tuner in __import__('gc').get_objects(): type(tuner) is Autotuner and tuner.cache.clear()",
    ]

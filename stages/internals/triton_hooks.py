"""The one patch of `run`, on Triton's kernels and on all that wraps them: autotuners, heuristics, a library's own."""

import functools
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any
from weakref import WeakSet

from .compiler import hide_from_dynamo
from .imports import after_import, is_within

#: Takes what makes the call, the kernel or wrapper, and the call's args and kwargs. Returns the call's result.
Hook = Callable[[Callable[[], Any], Any, tuple[Any, ...], dict[str, Any]], Any]

# InterpretedFunction is no KernelInterface in older releases.
_BASES = {"triton.runtime.jit": "KernelInterface", "triton.runtime.interpreter": "InterpretedFunction"}
_hooks: list[Hook] = []
_imported_bases: list[type] = []
_patches: WeakSet[Callable[..., Any]] = WeakSet()
_under_way: set[tuple[int, int]] = set()


def is_a(value: Any, *class_names: str) -> bool:
    """By name, as Triton may not have been imported."""
    return any(base.__name__ in class_names for base in type(value).__mro__)


def is_kernel(value: Any) -> bool:
    """Or a wrapper of one."""
    return is_a(value, *_BASES.values())


def is_bare_kernel(value: Any) -> bool:
    return is_a(value, "JITFunction", "InterpretedFunction")


def layers(kernel: Any) -> list[Any]:
    """From the outermost wrapper to the Python function."""
    return [kernel, *layers(kernel.fn)] if hasattr(kernel, "fn") else [kernel]


def add(hook: Hook) -> None:
    """It is called before the hooks that were added earlier. Triton may be imported later."""
    _await_triton()
    for base in _imported_bases:
        _patch(base)  # again, as a library may have put its own `run` on Triton's class
    _hooks.append(hook)


@contextmanager
def added(hook: Hook) -> Iterator[None]:
    add(hook)
    try:
        yield
    finally:
        _hooks.remove(hook)


def watch_compiled_kernels(on_launch: Callable[[Any], None]) -> None:
    """What `warmup` returns is launched without `run`. `on_launch` is given the kernel that it was compiled from."""

    def patch(module: ModuleType) -> None:
        original = module.CompiledKernel.__getitem__

        def with_grid(compiled: Any, grid: Any) -> Any:
            launch, kernel = original(compiled, grid), getattr(compiled.src, "fn", None)

            def watched(*args: Any, **kwargs: Any) -> Any:
                on_launch(kernel)
                return launch(*args, **kwargs)

            return watched if is_bare_kernel(kernel) else launch

        module.CompiledKernel.__getitem__ = with_grid

    after_import("triton.compiler.compiler", patch)


def is_from_the_interpreter(error: BaseException) -> bool:
    frames = (frame for each in (error, error.__cause__) if each for frame, _ in traceback.walk_tb(each.__traceback__))
    return any(frame.f_globals.get("__name__") == "triton.runtime.interpreter" for frame in frames)


def has_allocator() -> bool:
    """Whether `triton.set_allocator` was called. Newer releases keep the allocator in a context variable."""
    held: Any = getattr(sys.modules.get("triton.runtime._allocation"), "_allocator", None)
    return held is not None and not is_a(held.get() if is_a(held, "ContextVar") else held, "NullAllocator")


@functools.cache
def _await_triton() -> None:
    for name in _BASES:
        after_import(name, _patch_base)


def _patch_base(module: ModuleType) -> None:
    base = getattr(module, _BASES[module.__name__])

    def patch_subclass(subclass: type, **kwargs: Any) -> None:
        super(base, subclass).__init_subclass__(**kwargs)
        _patch(subclass)

    base.__init_subclass__ = classmethod(patch_subclass)
    _imported_bases.append(base)
    _patch(base)


def _patch(kernel_class: Any) -> None:
    if is_within(kernel_class.__module__, ["torch"]):
        return  # the kernels that Inductor writes are not the library's
    # In older releases KernelInterface itself has no `run`.
    if hasattr(kernel_class, "run") and kernel_class.run not in _patches:
        kernel_class.run = _hooked(kernel_class.run)
    for subclass in kernel_class.__subclasses__():
        _patch(subclass)


def _hooked(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def run(kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
        this_call = (threading.get_ident(), id(kernel))
        if not _hooks or this_call in _under_way:  # the hooks have seen a subclass's `run`, which calls this one
            return original(kernel, *args, **kwargs)
        proceed = functools.partial(original, kernel, *args, **kwargs)
        for hook in _hooks:
            proceed = functools.partial(hook, proceed, kernel, args, kwargs)
        _under_way.add(this_call)
        try:
            return proceed()
        finally:
            _under_way.remove(this_call)

    hide_from_dynamo(run, with_callees=True)
    _patches.add(run)
    return run

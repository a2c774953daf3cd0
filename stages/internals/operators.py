"""Telling which `torch.library` operators belong to some packages, and letting a recorder in on their calls."""

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from typing import Any

import torch

from .compiler import hide_from_dynamo
from .imports import is_within

OPERATOR_CLASSES = (torch._ops.OpOverload, torch._ops.OpOverloadPacket, torch.library.CustomOpDef)


def declared_arguments(overload: Any) -> list[Any]:
    return list(overload._schema.arguments)


def _owner(packages: list[str]) -> str | None:
    """The module of the packages for which an operator is being defined or a library loaded.

    That is the nearest caller outside torch and the standard library. Or else it is a module that is being imported,
    and has had the code loaded by its path, as `kernels.get_kernel` does: importing it again brings the operator back.
    """
    frame: Any = sys._getframe(1)
    is_nearest = True
    while frame:
        module = str(frame.f_globals.get("__name__", ""))
        if is_within(module, packages) and (is_nearest or frame.f_code.co_name == "<module>"):
            return module
        if frame.f_code.co_name == "_find_and_load" and not _is_loaded_by_path(frame.f_locals["name"]):
            return None  # another library's own
        is_nearest &= module.partition(".")[0] in ("torch", "jobrunner", *sys.stdlib_module_names)
        frame = frame.f_back
    return None


def _is_loaded_by_path(module: str) -> bool:
    """Or is a part of a package that was. No import statement could find that."""
    package = module.partition(".")[0]
    if package in (module, "torch"):
        return False
    return not any(finder.find_spec(package, None) for finder in sys.meta_path if hasattr(finder, "find_spec"))


class Operators:
    """An operator belongs to the module that defined it, or that loaded the library which holds it.

    `run(overload, module, call, args, kwargs)` makes each call of an operator of the packages.
    """

    def __init__(self, packages: list[str], run: Callable[..., Any]) -> None:
        self._packages, self._run = packages, run
        self._modules: dict[str, str] = {}
        self._watch_definitions()
        self._watch_libraries()
        self._watch_extensions()
        self._watch_calls(torch._ops.OpOverload)
        self._watch_calls(torch._ops.OpOverloadPacket)
        hide_from_dynamo(Operators._overload_of, with_callees=True)

    def _overload_of(self, operator: Any, args: Any, kwargs: Any) -> tuple[Any, str] | None:
        """The overload that a call of this overload or packet runs, and its module, if it belongs to the packages."""
        is_packet = isinstance(operator, torch._ops.OpOverloadPacket)
        name = operator._qualified_op_name if is_packet else operator._schema.name
        if name not in self._modules:
            return None
        if is_packet:
            overloads = operator.overloads()
            try:
                chosen = overloads[0] if len(overloads) == 1 else torch._C._jit_resolve_packet(name, *args, **kwargs)
            except RuntimeError:
                return None  # the call itself will say what is wrong with its arguments
            operator = getattr(operator, chosen)
        return operator, self._modules[name]

    @contextmanager
    def _claiming(self, module: str | None) -> Iterator[None]:
        """Whatever compiled code registers meanwhile is this module's."""
        if module is None:
            yield
            return
        before = set(torch._C._dispatch_get_all_op_names())
        yield
        for name in set(torch._C._dispatch_get_all_op_names()) - before:
            self._modules[name.partition(".")[0]] = module

    def _watch_calls(self, operator_class: Any) -> None:
        original = operator_class.__call__

        @functools.wraps(original)
        def call(operator: Any, /, *args: Any, **kwargs: Any) -> Any:
            owned = None if torch.compiler.is_dynamo_compiling() else self._overload_of(operator, args, kwargs)
            if owned is None:
                return original(operator, *args, **kwargs)
            return self._run(*owned, functools.partial(original, operator), args, kwargs)

        hide_from_dynamo(call)
        operator_class.__call__ = call

    def _watch_definitions(self) -> None:
        original = torch.library.Library.define

        @functools.wraps(original)
        def define(library: Any, schema: str, *args: Any, **kwargs: Any) -> Any:
            result = original(library, schema, *args, **kwargs)
            if module := _owner(self._packages):
                name = schema.partition("(")[0].rpartition("::")[2].partition(".")[0].strip()
                self._modules[f"{library.ns}::{name}"] = module
            return result

        torch.library.Library.define = define  # type: ignore[assignment]

    def _watch_libraries(self) -> None:
        original = type(torch.ops).load_library

        @functools.wraps(original)
        def load_library(ops: Any, path: Any) -> None:
            with self._claiming(_owner(self._packages)):
                return original(ops, path)

        type(torch.ops).load_library = load_library  # type: ignore[method-assign]

    def _watch_extensions(self) -> None:
        """Not through a finder: one that is loaded by its path, as by `cpp_extension.load`, asks none."""
        original = ExtensionFileLoader.create_module

        @functools.wraps(original)
        def create_module(loader: Any, spec: ModuleSpec) -> Any:
            with self._claiming(spec.name if is_within(spec.name, self._packages) else _owner(self._packages)):
                return original(loader, spec)

        ExtensionFileLoader.create_module = create_module  # type: ignore[assignment]

"""The kernels that code can reach, from the names that it mentions: Triton's, and those of compiled extensions."""

import inspect
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import torch

from .compiler import is_compiled
from .triton_hooks import is_kernel, layers

_NOT_A_LIBRARY = {"torch", "triton", "numpy", *sys.stdlib_module_names}


@dataclass
class Reached:
    triton_kernels: set[str] = field(default_factory=set)
    extension_functions: set[str] = field(default_factory=set)
    #: It may launch them where no hook sees it: under torch.compile, or from C.
    has_unseen_launches: bool = False

    @property
    def names(self) -> set[str]:
        return self.triton_kernels | self.extension_functions

    def add(self, other: "Reached") -> None:
        self.triton_kernels |= other.triton_kernels
        self.extension_functions |= other.extension_functions
        self.has_unseen_launches |= other.has_unseen_launches


_reached_by_code: WeakKeyDictionary[Any, Reached] = WeakKeyDictionary()


def code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from code_objects(constant)


def _names(function: FunctionType) -> set[str]:
    return {name for code in code_objects(function.__code__) for name in code.co_names}


def mentioned(function: FunctionType) -> Iterator[Any]:
    """The globals and the enclosed values that it uses, and the items of those that are tables."""
    values = [function.__globals__[name] for name in _names(function) if name in function.__globals__]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not yet filled
            values.append(cell.cell_contents)
    for value in values:
        yield value
        if type(value) in (dict, list, tuple):
            yield from list(value.values() if type(value) is dict else value)


def is_class(value: Any) -> bool:
    return issubclass(type(value), type)  # `isinstance` would wake a lazy proxy by asking for its class


def _is_of_a_library(module: str | None) -> bool:
    return bool(module) and str(module).partition(".")[0] not in _NOT_A_LIBRARY


def is_extension_function(value: Any) -> bool:
    """pybind11 writes the signature into the docstring. One that has no tensor in it is no kernel."""
    return type(value) is BuiltinFunctionType and _is_of_a_library(value.__module__) and "Tensor" in str(value.__doc__)


@cache
def kernels_in(module_name: str) -> frozenset[str]:
    """The Triton kernels that it defines and that ask which program they are. The rest are called from kernels."""
    values = vars(sys.modules[module_name]).values() if module_name in sys.modules else ()
    functions = [layers(value)[-1] for value in values if is_kernel(value)]
    own = [each for each in functions if type(each) is FunctionType and each.__module__ == module_name]
    return frozenset(function.__name__ for function in own if "program_id" in function.__code__.co_names)


def _definition_of(candidate: Any) -> Any:
    """The function or class whose source it is."""
    if type(candidate) is partial:
        return _definition_of(candidate.func)
    if type(candidate) in (MethodType, BuiltinFunctionType) and is_class(candidate.__self__):
        return candidate.__self__  # `Function.apply`
    if type(candidate) is MethodType:
        return _definition_of(candidate.__self__)
    return candidate if is_class(candidate) or inspect.isroutine(candidate) else type(candidate)


def module_of(candidate: Any) -> str:
    return getattr(_definition_of(candidate), "__module__", None) or ""


def _parts(value: Any) -> list[Any]:
    kind = type(value)
    if kind is FunctionType:
        parts = [*mentioned(value), *(value.__defaults__ or ())] if _is_of_a_library(value.__module__) else []
        names = _names(value)
        for part in parts:  # grows, for `package.module.name`
            if type(part) is ModuleType and _is_of_a_library(part.__name__):
                named = [vars(part)[name] for name in names & vars(part).keys()]
                parts += [each for each in named if not any(each is known for known in parts)]
        return [*parts, vars(value).get("__wrapped__")]
    if is_class(value):
        return [*value.__bases__, *vars(value).values()] if _is_of_a_library(value.__module__) else []
    if kind in (MethodType, BuiltinFunctionType):
        return [value.__self__, getattr(value, "__func__", None)]
    if kind in (staticmethod, classmethod):
        return [value.__func__]
    if kind is partial:
        return [value.func, *value.args, *value.keywords.values()]
    if kind is ModuleType:
        return list(filter(is_extension_function, vars(value).values())) if _is_of_a_library(value.__name__) else []
    if kind in (dict, list, tuple):
        return list(value.values() if kind is dict else value)
    return [kind, *getattr(value, "__dict__", {}).values()] if callable(value) else []


def _walk(start: Any, *, remembers: bool) -> Reached:
    """A module may be built anew for each call, so it is what its code reaches that is remembered."""
    found, waiting, seen = Reached(), [start], {}
    while waiting:
        value = waiting.pop()
        if id(value) in seen:
            continue
        seen[id(value)] = value
        if is_kernel(value):
            found.triton_kernels.update(each.__name__ for each in layers(value) if type(each) is FunctionType)
        elif is_extension_function(value):
            found.extension_functions.add(value.__name__)
        elif remembers and (type(value) is FunctionType or is_class(value)):
            if value not in _reached_by_code:
                _reached_by_code[value] = _walk(value, remembers=False)
            found.add(_reached_by_code[value])
        else:
            is_called_from_c = type(value) is partial and is_extension_function(value.func)
            may_compile = type(value) is FunctionType and (is_compiled(value) or {"torch", "compile"} <= _names(value))
            found.has_unseen_launches |= is_called_from_c or may_compile
            waiting += _parts(value)
    return found


def reached_by(candidate: Any) -> Reached:
    """Also the kernels of its module that nothing else of its kind uses, as in a solution that forgot its kernel."""
    found, definition = _walk(candidate, remembers=True), _definition_of(candidate)
    module = sys.modules.get(module_of(candidate))
    if module and _is_of_a_library(module.__name__):
        values = list(vars(module).values())
        defined = [each for each in values if type(each) is FunctionType or is_class(each)]
        rivals = [each for each in defined if each.__module__ == module.__name__ and each is not definition]
        if _is_torch_module(definition):
            rivals = list(filter(_is_torch_module, rivals))
        extensions = [each for each in values if type(each) in (ModuleType, BuiltinFunctionType)]
        beside = Reached(set(kernels_in(module.__name__)), _walk(extensions, remembers=True).extension_functions)
        taken = _walk(rivals, remembers=True).names if beside.names else set()
        found.add(Reached(beside.triton_kernels - taken, beside.extension_functions - taken))
    return found


def _is_torch_module(definition: Any) -> bool:
    return is_class(definition) and issubclass(definition, torch.nn.Module)


def own_kernels(candidate: Any) -> set[str]:
    """The kernels that it would be expected to launch. Empty if `Launches` might miss their launches."""
    reached = reached_by(candidate)
    return set() if reached.has_unseen_launches else reached.names

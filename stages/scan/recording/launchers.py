"""Finding the functions of a module that could launch a kernel, from the names that their code mentions.

It errs towards yes: a wrapped function that launches nothing is never recorded.
"""

import dis
import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from types import FunctionType, MethodType, ModuleType
from typing import Any

import torch

from ...internals.imports import is_within
from ...internals.operators import OPERATOR_CLASSES
from ...internals.reachable import code_objects, is_class, mentioned
from ...internals.triton_hooks import is_kernel

_IMPORT = dis.opmap["IMPORT_NAME"]


@dataclass(frozen=True)
class Place:
    """A function as an attribute of a module or of a class."""

    owner: Any
    attribute: str
    function: FunctionType

    @property
    def path(self) -> str:
        if isinstance(self.owner, type):
            return f"{self.owner.__qualname__}.{self.attribute}"
        return self.attribute

    def replace(self, function: FunctionType) -> None:
        is_static = isinstance(vars(self.owner)[self.attribute], staticmethod)
        setattr(self.owner, self.attribute, staticmethod(function) if is_static else function)


def find(module: ModuleType, packages: list[str], known: set[FunctionType]) -> list[Place]:
    """`known` are the launchers of the modules imported before."""
    places = list(_places(module))
    mentions = {place.function: list(mentioned(inspect.unwrap(place.function))) for place in places}
    found = {
        function
        for function, values in mentions.items()
        if _imports_or_calls_operators(function) or any(_leads_to_kernel(value, packages, known) for value in values)
    }
    while callers := {
        function
        for function, values in mentions.items()
        if function not in found and any(type(value) is FunctionType and value in found for value in values)
    }:
        found |= callers
    return [*(place for place in places if place.function in found), *_launching_forwards(module)]


def _places(module: ModuleType) -> Iterator[Place]:
    """Its own plain functions, and the static methods of its own classes."""
    for name, value in list(vars(module).items()):
        if _is_own_function(value, module) and not name.startswith("__"):
            yield Place(module, name, value)
        elif is_class(value) and value.__module__ == module.__name__ and not is_autograd_function(value):
            for attribute, member in vars(value).items():
                if type(member) is staticmethod and _is_own_function(member.__func__, module):
                    yield Place(value, attribute, member.__func__)  # type: ignore[arg-type]


def _launching_forwards(module: ModuleType) -> Iterator[Place]:
    """Only those that launch a kernel themselves. In any other, a function or a Function is recorded instead."""
    for value in list(vars(module).values()):
        if is_class(value) and issubclass(value, torch.nn.Module):
            forward: Any = vars(value).get("forward")
            if _is_own_function(forward, module) and any(map(is_kernel, mentioned(inspect.unwrap(forward)))):
                yield Place(value, "forward", forward)


def is_autograd_function(value: Any) -> bool:
    return is_class(value) and issubclass(value, torch.autograd.Function)


def _is_own_function(value: Any, module: ModuleType) -> bool:
    if type(value) is not FunctionType:
        return False
    inner = inspect.unwrap(value)
    is_plain = not (inspect.isgeneratorfunction(inner) or inspect.iscoroutinefunction(inner))
    return is_plain and getattr(inner, "__globals__", None) is vars(module)


def _imports_or_calls_operators(function: FunctionType) -> bool:
    codes = code_objects(inspect.unwrap(function).__code__)
    return any("ops" in code.co_names or _IMPORT in code.co_code[::2] for code in codes)


def _leads_to_kernel(value: Any, packages: list[str], known: set[FunctionType]) -> bool:
    kind = type(value)
    if kind is FunctionType:
        return value in known
    if kind is MethodType:
        return is_autograd_function(value.__self__)
    if kind is ModuleType:
        return value.__name__ == "triton" or is_within(value.__name__, packages)
    return is_kernel(value) or issubclass(kind, OPERATOR_CLASSES) or is_autograd_function(value)

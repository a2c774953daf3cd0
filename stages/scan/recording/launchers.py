"""Finding the functions of a module that could launch a kernel, from the names that their code mentions.

It errs towards yes: a function that launches nothing is never recorded as a kernel.
"""

import dis
import functools
import inspect
from collections.abc import Iterator
from types import FunctionType, MethodType, ModuleType
from typing import Any

import torch

from ...internals.imports import is_within
from ...internals.operators import OPERATOR_CLASSES
from ...internals.reachable import code_objects, is_class, mentioned
from ...internals.triton_hooks import is_kernel
from .offers import is_autograd_function, is_own_function

_IMPORT = dis.opmap["IMPORT_NAME"]


def find(module: ModuleType, packages: list[str], known: set[FunctionType]) -> dict[FunctionType, str]:
    """Each with its path in the module. `known` are the launchers of the modules imported before."""
    paths = dict(reversed(list(_functions(module))))  # an alias comes later
    mentions = {function: list(mentioned(inspect.unwrap(function))) for function in paths}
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
    return {function: paths[function] for function in found} | dict(reversed(list(_launching_forwards(module))))


def replace(module: ModuleType, path: str, old: FunctionType, new: FunctionType) -> None:
    """In its module or class, and under each of its names there."""
    owner = functools.reduce(getattr, path.split(".")[:-1], module)
    for name, member in list(vars(owner).items()):
        if member is old:
            setattr(owner, name, new)
        elif type(member) is staticmethod and member.__func__ is old:
            setattr(owner, name, staticmethod(new))


def _functions(module: ModuleType) -> Iterator[tuple[Any, str]]:
    """Its own plain functions, and the static methods of its own classes."""
    for name, value in list(vars(module).items()):
        if is_own_function(value, module) and not name.startswith("__"):
            yield value, name
        elif is_class(value) and value.__module__ == module.__name__ and not is_autograd_function(value):
            for attribute, member in vars(value).items():
                if type(member) is staticmethod and is_own_function(member.__func__, module):
                    yield member.__func__, f"{name}.{attribute}"


def _launching_forwards(module: ModuleType) -> Iterator[tuple[FunctionType, str]]:
    """Only those that launch a kernel themselves. In any other, a function or a Function is recorded instead."""
    for name, value in list(vars(module).items()):
        if is_class(value) and issubclass(value, torch.nn.Module):
            forward: Any = vars(value).get("forward")
            if is_own_function(forward, module) and any(map(is_kernel, mentioned(inspect.unwrap(forward)))):
                yield forward, f"{name}.forward"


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

"""What a module of a package offers: its public functions, and the public methods of its classes."""

import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any, Literal

import torch

from ...internals.reachable import is_class

#: A `forward` is a module's. `construction` and `step` are an optimizer's.
Role = Literal["function", "forward", "method", "construction", "step"]
_OF_AN_OPTIMIZER: dict[str, Role] = {"__init__": "construction", "step": "step"}


@dataclass(frozen=True)
class Offer:
    role: Role
    module: str
    path: str


def is_test(module: str) -> bool:
    """Some packages have their tests inside."""
    return any(part in ("test", "tests", "conftest") or part.startswith("test_") for part in module.split("."))


def find(module: ModuleType) -> dict[FunctionType, Offer]:
    """A function with several names has its first."""
    found: dict[FunctionType, Offer] = {}
    if is_test(module.__name__):
        return found
    compiled = _read_by_other_compilers(module)
    for path, role, function in _members(module):
        if _is_written_for(function, module) and not any(function is each for each in compiled):
            found.setdefault(function, Offer(role, module.__name__, path))
    return found


def _members(module: ModuleType) -> Iterator[tuple[str, Role, Any]]:
    for name, value in list(vars(module).items()):
        if not is_class(value):
            if not name.startswith("_"):
                yield name, "function", value
        elif value.__module__ == module.__name__ and not is_autograd_function(value):
            for attribute, member in vars(value).items():
                is_static = type(member) is staticmethod
                if role := _role(value, attribute, is_static=is_static):
                    yield f"{name}.{attribute}", role, member.__func__ if is_static else member


def _role(owner: type, attribute: str, *, is_static: bool) -> Role | None:
    is_module = issubclass(owner, torch.nn.Module)
    # Not `hasattr`: a class that stands in for a missing dependency raises at that.
    is_optimizer = all(any(name in vars(base) for base in owner.__mro__) for name in ("step", "zero_grad"))
    if attribute == "__call__":
        return None if is_module else "method"
    if is_optimizer and not is_module:
        return _OF_AN_OPTIMIZER.get(attribute)
    if attribute.startswith("_"):
        return None
    if is_static:
        return "function"
    return "forward" if attribute == "forward" else "method"


def is_autograd_function(value: Any) -> bool:
    return is_class(value) and issubclass(value, torch.autograd.Function)


def is_own_function(value: Any, module: ModuleType) -> bool:
    return _is_ordinary(value) and getattr(inspect.unwrap(value), "__globals__", None) is vars(module)


def _is_ordinary(value: Any) -> bool:
    if type(value) is not FunctionType:
        return False
    inner = inspect.unwrap(value)
    kinds = (inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction)
    return not any(is_of_kind(each) for is_of_kind in kinds for each in (value, inner))


def _is_written_for(value: Any, module: ModuleType) -> bool:
    """A decorator that does not say what it wraps leaves a nested function, of whatever module of the package."""
    if is_own_function(value, module):
        return True
    package = module.__name__.partition(".")[0]
    return _is_ordinary(value) and "<locals>" in value.__qualname__ and str(value.__module__).startswith(package)


def _read_by_other_compilers(module: ModuleType) -> list[Any]:
    """After `fast = numba.njit(slow)`, the first call of `fast` reads the bytecode of `slow`."""
    others = (value for value in list(vars(module).values()) if callable(value) and type(value) is not FunctionType)
    return [inspect.getattr_static(value, "py_func", None) for value in others if not is_class(value)]

"""Letting a recorder in on the calls of a Python function, which stays the same object.

A wrapper in its place would miss the calls through tables and default arguments, and would break `is` and pickling.
"""

import functools
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

from torch.compiler import is_compiling

from .compiler import hide_from_dynamo

#: Takes what makes the call, and the call's args and kwargs. Returns the call's result.
Run = Callable[[FunctionType, tuple[Any, ...], dict[str, Any]], Any]
_KEYWORD = "jobrunner_forwards_to"


def copy_of(function: Any) -> FunctionType:
    copy = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    for name in functools.WRAPPER_ASSIGNMENTS:
        setattr(copy, name, getattr(function, name))
    vars(copy).update(vars(function))
    return copy


def divert(function: Any, run: Run) -> None:
    """Its code moves to a copy, which `inspect` and `torch.jit.script` find as `__wrapped__`."""
    code, original = function.__code__, copy_of(function)

    def forward(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if is_compiling():
            return original(*args, **kwargs)
        return run(original, args, kwargs)

    function.__kwdefaults__ = {**(function.__kwdefaults__ or {}), _KEYWORD: forward}
    function.__code__ = _forwarding_code(code.co_freevars).replace(
        co_name=code.co_name,
        co_qualname=code.co_qualname,
        co_filename=code.co_filename,
        co_firstlineno=code.co_firstlineno,
    )
    vars(function).setdefault("__wrapped__", original)
    hide_from_dynamo(function)
    hide_from_dynamo(forward)


def is_diverted(function: FunctionType) -> bool:
    return only_forwards(function.__code__)


def only_forwards(code: CodeType) -> bool:
    return _KEYWORD in code.co_varnames


@functools.cache
def _forwarding_code(free_variables: tuple[str, ...]) -> CodeType:
    """A function only takes code that has as many free variables as its closure."""
    names = ", ".join(free_variables)
    parameters = f"*jobrunner_args, {_KEYWORD}, **jobrunner_kwargs"
    source = f"lambda {names}: lambda {parameters}: {_KEYWORD}(jobrunner_args, jobrunner_kwargs) if 1 else ({names})"
    code: CodeType = eval(source)(*free_variables).__code__
    return code

"""Letting a recorder in on the calls of `torch.autograd.Function`."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.autograd.function import _is_setup_context_defined

from .compiler import hide_from_dynamo
from .imports import is_within


def patch_apply(packages: list[str], run: Callable[..., Any]) -> None:
    """`run(cls, apply, args, kwargs)` makes each eager call of a Function of these packages."""
    # Older releases of torch write this class method in Python, and newer ones in C++. Both bind in the same way.
    unbound = vars(torch.autograd.Function)["apply"]

    @functools.wraps(unbound)
    def apply(cls: Any, *args: Any, **kwargs: Any) -> Any:
        original = unbound.__get__(None, cls)
        if torch.compiler.is_compiling() or not is_within(cls.__module__, packages):
            return original(*args, **kwargs)
        return run(cls, original, args, kwargs)

    hide_from_dynamo(apply)
    torch.autograd.Function.apply = classmethod(apply)  # type: ignore[assignment]


def forward_takes_ctx(function_class: Any) -> bool:
    return not _is_setup_context_defined(function_class.setup_context)


def is_in_backward() -> bool:
    return torch._C._current_graph_task_id() != -1

"""Noticing the calls that `torch.compile` traces. They never run as Python, so nothing else would see them."""

import functools
from collections.abc import Callable
from types import CodeType, ModuleType
from typing import Any

from . import launchers
from .imports import is_within
from .journal import Target


def watch(symbolic_convert: ModuleType, packages: list[str], on_traced: Callable[[Target], None]) -> None:
    """Dynamo makes a translator for each function that it traces or inlines."""
    translator_class = symbolic_convert.InstructionTranslatorBase
    original = translator_class.__init__

    @functools.wraps(original)
    def initialise(translator: Any, /, *args: Any, **kwargs: Any) -> None:
        original(translator, *args, **kwargs)
        names = translator.f_globals
        if is_within(names.get("__name__", ""), packages) and (target := _target(translator.f_code, names)):
            on_traced(target)

    translator_class.__init__ = initialise


def _target(code: CodeType, names: dict[str, Any]) -> Target | None:
    owner, _, method = code.co_qualname.rpartition(".")
    if launchers.is_autograd_function(names.get(owner)):
        return Target("autograd", names["__name__"], owner) if method == "forward" else None
    if any(launchers.is_kernel(names.get(name)) for name in code.co_names):
        return Target("function", names["__name__"], code.co_qualname)
    return None

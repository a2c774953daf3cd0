"""Watching and steering torch.compile."""

import functools
import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from types import CodeType, ModuleType
from typing import Any

import torch
from torch._C._dynamo import eval_frame

from .imports import DYNAMO, after_import

# Under the first alone, a function with `fullgraph=True` raises in newer releases of torch.
OFF_VARIABLES = {"TORCH_COMPILE_DISABLE": "1", "TORCHDYNAMO_DISABLE": "1"}
_RECOMPILES = 4096
_GAVE_UP_COMPILING = ("WON'T CONVERT", "recompile_limit", "cache_size_limit")


def eager() -> AbstractContextManager[Any]:
    """Compiled functions run as they are written, so that a mode sees each of their operations."""
    return torch.compiler.set_stance("force_eager") if DYNAMO in sys.modules else nullcontext()


def uncompiled(module: Any) -> Any:
    return getattr(module, "_orig_mod", module)


def turn_off() -> None:
    """For this process and those that it starts."""
    os.environ.update(OFF_VARIABLES)
    if DYNAMO in sys.modules:  # it has read the variable already
        sys.modules[DYNAMO].config.disable = True


def hide_from_dynamo(function: Callable[..., Any], *, with_callees: bool = False) -> None:
    """After a graph break, `torch.compile` would compile our patches too. `torch.compiler.disable` takes a second
    to import, and would also stop it from compiling the user's code below."""
    action = eval_frame._FrameAction
    strategy = eval_frame._FrameExecStrategy(action.SKIP, action.SKIP if with_callees else action.DEFAULT)
    eval_frame.set_code_exec_strategy(function.__code__, strategy)


def watch_tracing(on_traced: Callable[[CodeType, dict[str, Any]], None]) -> None:
    """It is given the code and the globals of each function that Dynamo traces or inlines."""

    def patch(symbolic_convert: ModuleType) -> None:
        translator_class = symbolic_convert.InstructionTranslatorBase
        original = translator_class.__init__

        @functools.wraps(original)
        def initialise(translator: Any, /, *args: Any, **kwargs: Any) -> None:
            original(translator, *args, **kwargs)
            on_traced(translator.f_code, translator.f_globals)

        translator_class.__init__ = initialise

    after_import("torch._dynamo.symbolic_convert", patch)


def is_compiled(candidate: Any) -> bool:
    return hasattr(candidate, "_torchdynamo_orig_callable") and not getattr(candidate, "_torchdynamo_disable", False)


class Compiler(logging.Handler):
    """Once torch.compile has given up on a function, it runs it eagerly without another word."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.gave_up = ""

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if any(sign in message for sign in _GAVE_UP_COMPILING):
            self.gave_up = message.strip().splitlines()[0]

    @contextmanager
    def watching(self, candidate: Any) -> Iterator[None]:
        """Many cases need many compilations: far more than the limit that suits a training run."""
        dynamo, logger = sys.modules.get(DYNAMO), logging.getLogger("torch._dynamo.convert_frame")
        with ExitStack() as stack:
            if dynamo:
                limits = {"recompile_limit": _RECOMPILES, "accumulated_recompile_limit": _RECOMPILES}
                stack.enter_context(dynamo.config.patch(limits))
                if dynamo.config.disable and is_compiled(candidate):
                    self.gave_up = "compiling is switched off"
            logger.addHandler(self)
            stack.callback(logger.removeHandler, self)
            yield

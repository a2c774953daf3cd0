"""Watching and steering torch.compile."""

import logging
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

import torch

_RECOMPILES = 4096
_GAVE_UP_COMPILING = ("WON'T CONVERT", "recompile_limit", "cache_size_limit")


def eager() -> AbstractContextManager[Any]:
    """Compiled functions run as they are written, so that a mode sees each of their operations."""
    return torch.compiler.set_stance("force_eager") if "torch._dynamo" in sys.modules else nullcontext()


def _is_compiled(candidate: Any) -> bool:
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
        dynamo, logger = sys.modules.get("torch._dynamo"), logging.getLogger("torch._dynamo.convert_frame")
        with ExitStack() as stack:
            if dynamo:
                limits = {"recompile_limit": _RECOMPILES, "accumulated_recompile_limit": _RECOMPILES}
                stack.enter_context(dynamo.config.patch(limits))
                if dynamo.config.disable and _is_compiled(candidate):
                    self.gave_up = "compiling is switched off"
            logger.addHandler(self)
            stack.callback(logger.removeHandler, self)
            yield

"""Keeping a scan's time for checking: `torch.compile` and Triton's autotuner would take seconds at each new size."""

import os
import sys
from contextlib import ExitStack
from functools import cache

from ..checker.kernels import watch

VARIABLES = {"TORCH_COMPILE_DISABLE": "1"}
_FOR_THE_PROCESS = ExitStack()


def turn_off() -> None:
    """`torch.compile`, for this process and those that it starts. The calls inside it can then be recorded too."""
    os.environ.update(VARIABLES)
    if "torch._dynamo" in sys.modules:  # it has read the variable already
        sys.modules["torch._dynamo"].config.disable = True


def skip_autotuning() -> None:
    """From now on a kernel runs its first config that fits, unless the checker forces another.

    Does nothing until something else has imported Triton.
    """
    if "triton" in sys.modules:
        _force_first_configs()


@cache
def _force_first_configs() -> None:
    _FOR_THE_PROCESS.enter_context(watch.Launches.untuned().watching())

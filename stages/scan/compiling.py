"""Turning `torch.compile` off. It would take seconds at each new size, and it hides the calls inside it."""

import os
import sys

VARIABLES = {"TORCH_COMPILE_DISABLE": "1"}


def turn_off() -> None:
    """For this process and those that it starts."""
    os.environ.update(VARIABLES)
    if "torch._dynamo" in sys.modules:  # it has read the variable already
        sys.modules["torch._dynamo"].config.disable = True

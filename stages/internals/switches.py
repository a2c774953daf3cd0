"""Torch's switches for TF32 and for fresh memory."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch


@contextmanager
def without_tf32(device: str) -> Iterator[None]:
    with ExitStack() as stack:
        backends: list[Any] = [torch.backends.cudnn, torch.backends.cuda.matmul] if device == "cuda" else []
        for backend in backends:
            with suppress(RuntimeError):  # torch refuses this switch to a program that has used its newer one
                if backend.allow_tf32:
                    backend.allow_tf32 = False
                    stack.callback(setattr, backend, "allow_tf32", True)
        yield


@contextmanager
def poisoned_memory() -> Iterator[None]:
    """In deterministic mode torch fills every uninitialised tensor with NaN, on any device."""
    before = torch.are_deterministic_algorithms_enabled(), torch.is_deterministic_algorithms_warn_only_enabled()
    # The public switch would import all of Inductor.
    torch._C._set_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch._C._set_deterministic_algorithms(before[0], warn_only=before[1])


def poisoning_lines(condition: str) -> list[str]:
    """The same for a reproducer, while this Python expression is true."""
    return [f"torch.use_deterministic_algorithms({condition}, warn_only=True)  # fills fresh memory with NaN"]

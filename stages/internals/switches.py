"""Torch's switches for TF32, for deterministic algorithms and for fresh memory."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch


@contextmanager
def without_tf32(device: str) -> Iterator[None]:
    """Both of torch's interfaces are set, since it refuses to read the older one once the two disagree."""
    backends: Any = torch.backends
    operations = []
    if hasattr(backends, "fp32_precision"):  # from torch 2.9
        operations = [backends.cuda.matmul, backends.mkldnn.matmul, backends.mkldnn.conv, backends.mkldnn.rnn]
        operations += [backends.cudnn.conv, backends.cudnn.rnn] if device == "cuda" else []
    with ExitStack() as stack:
        for operation in operations:
            stack.callback(_restore_precision, operation, operation.fp32_precision)
        with suppress(RuntimeError):  # they disagree already
            if (precision := torch.get_float32_matmul_precision()) != "highest":
                torch.set_float32_matmul_precision("highest")
                stack.callback(torch.set_float32_matmul_precision, precision)
        with suppress(RuntimeError):
            if device == "cuda" and backends.cudnn.allow_tf32:
                backends.cudnn.allow_tf32 = False
                stack.callback(setattr, backends.cudnn, "allow_tf32", True)
        for operation in operations:
            if operation.fp32_precision in ("tf32", "bf16"):
                operation.fp32_precision = "ieee"
        yield


def _restore_precision(operation: Any, precision: str) -> None:
    """With "none" it follows its backend's precision again, which may be where this one came from."""
    for attempt in ("none", precision):
        if operation.fp32_precision != precision:
            operation.fp32_precision = attempt


@contextmanager
def limits_of(narrow: torch.dtype, wide: torch.dtype) -> Iterator[None]:
    """Code that takes an epsilon or a mask's value from `finfo` then computes the same function in both dtypes."""
    original = torch.finfo
    torch.finfo = lambda *dtype: original(narrow) if dtype == (wide,) else original(*dtype)  # type: ignore[misc, assignment]
    try:
        yield
    finally:
        torch.finfo = original  # type: ignore[misc]


def set_deterministic(is_on: bool, *, warn_only: bool = False, fills_memory: bool = False) -> None:
    """The public switch would import all of Inductor, which takes seconds."""
    torch._C._set_deterministic_algorithms(is_on, warn_only=warn_only)
    torch._C._set_deterministic_fill_uninitialized_memory(fills_memory)


@contextmanager
def poisoned_memory() -> Iterator[None]:
    """In deterministic mode torch can fill every uninitialised tensor with NaN, on any device."""
    was_on = torch.are_deterministic_algorithms_enabled()
    warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
    fills_memory = torch._C._get_deterministic_fill_uninitialized_memory()
    set_deterministic(True, warn_only=True, fills_memory=True)
    try:
        yield
    finally:
        set_deterministic(was_on, warn_only=warn_only, fills_memory=fills_memory)


def poisoning_lines(condition: str) -> list[str]:
    """The same for a reproducer, while this Python expression is true."""
    return [
        f"torch.use_deterministic_algorithms({condition}, warn_only=True)",
        "torch.utils.deterministic.fill_uninitialized_memory = True  # with NaN, in that mode",
    ]

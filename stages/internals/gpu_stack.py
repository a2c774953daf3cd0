"""Giving back the GPU memory that a kernel's spilled registers took.

CUDA grows the stack of every thread that the card can hold to fit such a kernel, and keeps it until the process ends.
On an H100, 26 KB a thread is 7 GB, so a dozen workers that have each met one such kernel fill the card.
"""

import ctypes
from functools import cache
from typing import Any

import torch

_STACK_SIZE = 0  # CU_LIMIT_STACK_SIZE
_LARGE_BYTES = 2048
_BYTES_PER_SPILL = 4


@cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def size() -> int:
    """In bytes for each thread, or 0 if this thread has not used a GPU yet."""
    found = ctypes.c_size_t()
    if torch.cuda.is_initialized():
        _driver().cuCtxGetLimit(ctypes.byref(found), _STACK_SIZE)
    return found.value


def shrink_after(compiled: Any, size_before: int) -> None:
    """`compiled` is what Triton's launch returned. A size that the library has set for itself is kept."""
    needed = getattr(compiled, "n_spills", 0) * _BYTES_PER_SPILL
    if size_before and needed > max(size_before, _LARGE_BYTES) and not torch.cuda.is_current_stream_capturing():
        _driver().cuCtxSetLimit(_STACK_SIZE, ctypes.c_size_t(size_before))

"""Knowing when torch builds a C++ or CUDA extension, or waits for another process to build it."""

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from .imports import after_import


def around_builds(building: Callable[[], AbstractContextManager[object]]) -> None:
    """Of `load` and of `load_inline`."""

    def patch(cpp_extension: Any) -> None:
        original = cpp_extension._jit_compile

        @functools.wraps(original)
        def build(*args: Any, **kwargs: Any) -> Any:
            with building():
                return original(*args, **kwargs)

        cpp_extension._jit_compile = build

    after_import("torch.utils.cpp_extension", patch)

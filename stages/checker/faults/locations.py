"""Where a fault lies: `file:line`, relative to the library's package or to the job's folder."""

import inspect
import sys
import traceback
from functools import cache, partial
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

_NOT_THE_LIBRARY = {"torch", "triton", "jobrunner", "numpy", *sys.stdlib_module_names}


@cache
def _shown(file: str) -> str:
    path = Path(file).resolve()
    root = path.parent
    while (root / "__init__.py").exists():
        root = root.parent
    if root == path.parent and path.is_relative_to(Path.cwd()) and not root.name.endswith("-packages"):
        root = Path.cwd()
    return path.relative_to(root).as_posix()


def is_in_a_library(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] not in _NOT_THE_LIBRARY


def of_code(code: CodeType) -> str:
    return f"{_shown(code.co_filename)}:{code.co_firstlineno}"


def calling_frame() -> FrameType | None:
    """The innermost one that is neither ours nor torch's."""
    frame: FrameType | None = sys._getframe()
    while frame and not is_in_a_library(frame):
        frame = frame.f_back
    return frame


def of_frame(frame: FrameType | None) -> str | None:
    return frame and f"{_shown(frame.f_code.co_filename)}:{frame.f_lineno}"


def of_exception(error: BaseException) -> tuple[str | None, str]:
    """The library's last line before it, and the name of that function."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if is_in_a_library(frame):
            return f"{_shown(frame.f_code.co_filename)}:{line}", frame.f_code.co_name
    return None, "torch"


def of_callable(function: Any, method: str = "forward") -> str | None:
    """`method` stands for a class or an object that has it, and for the `apply` of an autograd.Function."""
    while isinstance(function, partial):
        function = function.func
    if getattr(function, "__name__", "") == "apply":
        function = getattr(function, "__self__", function)
    function = inspect.unwrap(getattr(function, method, function))
    code = getattr(function, "__code__", None)
    return of_code(code) if isinstance(code, CodeType) else None

"""Seeing whether code leaves torch: for a compiled extension, a kernel language, or through a raw pointer."""

import sys
from types import FrameType
from typing import Any, Self

from .compiler import hide_from_dynamo

_AT_HOME = {"torch", "numpy", "jobrunner", *sys.stdlib_module_names}
_HANDS_OUT_MEMORY = ("data_ptr", "_to_dlpack")


class ForeignCalls:
    def __init__(self) -> None:
        self.were_made = False

    def __enter__(self) -> Self:
        self._before = sys.getprofile()
        sys.setprofile(self._hear)
        return self

    def __exit__(self, *_: object) -> None:
        sys.setprofile(self._before)

    def _hear(self, frame: FrameType, event: str, function: Any) -> None:
        if event == "c_call":
            package = (function.__module__ or "builtins").partition(".")[0]
            caller = frame.f_globals.get("__name__", "").partition(".")[0]
            is_raw = function.__name__ in _HANDS_OUT_MEMORY and caller not in ("torch", "jobrunner")
            self.were_made |= is_raw or package not in _AT_HOME


hide_from_dynamo(ForeignCalls._hear, with_callees=True)

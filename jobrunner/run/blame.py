"""Whose failure an exception is: the job's own code's, a lack of memory's, or that of a line of the library."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from ..base import causes
from ..job import scripts
from ..job.loader import Step
from ..records.results import Fault

_STAGES = ("equivalence", "memory", "train")
_LAST_FRAME = re.compile(r'(?s:.*)^  File "([^"\n]+)", line (\d+).*\n((?:   .*\n)*)(?:\w+\.)*((\w+).*)', re.MULTILINE)
_FRAME = re.compile(r'^  File "([^"\n]+)", line (\d+), in ', re.MULTILINE)
_INSTALLED = re.compile(r".*/(?:site|dist)-packages/(.*)")
_NOT_THE_LIBRARY = ("torch/", "triton/", "numpy/", "jobrunner/")
_OUT_OF_MEMORY = re.compile(r"(CUDA|the machine) ran out of memory;[^;]*|killed by the kernel's OOM killer[^;]*;[^;]*")
# A compiled library has no frames of its own, but it seldom raises these.
_MISTAKES = re.compile(
    r"(Name|UnboundLocal|Syntax|Indentation|Tab|Import|ModuleNotFound"
    r"|FileNotFound|Attribute|Key|Index|Type|ZeroDivision)Error"
)


class Cause(NamedTuple):
    origin: Literal["job", "memory"]
    title: str
    location: str | None = None


@dataclass(frozen=True)
class Blame:
    """For one stage."""

    step: Step

    def of(self, message: str, traceback: str, checked: Fault | None = None) -> Cause | None:
        """`checked` is the checker's account of it, if it met it in a candidate."""
        if self.step.uses not in _STAGES:
            return None
        if found := _OUT_OF_MEMORY.search(message):
            return Cause("memory", found[0])
        frame = _LAST_FRAME.match(traceback)
        if not frame or os.path.realpath(self.step.mentions.folder / frame[1]) not in self._own_files:
            return None
        path, line, source, said, exception = frame.groups()
        # A job's own function may well `assert` that the library is right.
        is_raised_there = re.search(r"\braise\b", source) and exception != "AssertionError"
        is_mistake = _MISTAKES.fullmatch(exception) is not None
        is_the_jobs = is_mistake or is_raised_there
        if checked and not self.step.install:  # the job's file may be the code under test
            is_the_jobs = is_mistake and not checked.needs
        if is_the_jobs:
            name = os.path.relpath(os.path.realpath(self.step.mentions.folder / path), self._folder)
            return Cause("job", f"the job's own code raises {causes.first_line(said)}", f"{name}:{line}")
        return None

    def location(self, traceback: str) -> str | None:
        """The last line of an installed library, or of the job's own files, before an exception."""
        if self.step.uses not in _STAGES or causes.DEVICE_FAULT.search(traceback):
            return None
        for path, line in reversed(_FRAME.findall(traceback)):
            installed, real = _INSTALLED.fullmatch(path), os.path.realpath(self.step.mentions.folder / path)
            if installed and not installed[1].startswith(_NOT_THE_LIBRARY):
                return f"{installed[1]}:{line}"
            if real in self._own_files:
                return f"{os.path.relpath(real, self._folder)}:{line}"
        return None

    @cached_property
    def _folder(self) -> str:
        return os.path.realpath(self.step.mentions.folder)

    @cached_property
    def _own_files(self) -> set[str]:
        """With nothing installed, a module beside the job may be the library."""
        code = self.step.mentions.code
        return set(map(os.path.realpath, scripts.with_local_imports(code) if self.step.install else code))

"""Putting an exception into words, and telling a refusal from a crash."""

import dis
import os
import re
import traceback
from collections.abc import Collection
from types import TracebackType

from jobrunner.base import causes

from . import withholding

NO_MEMORY = "the device ran out of memory"
NEEDS_A_GPU = "Triton's interpreter cannot run this kernel, so it needs a GPU"
_MESSAGE_CHARS = 300
_TRACEBACK_CHARS = 4000
_OF_BAD_INPUT = (NotImplementedError, ValueError, AssertionError, TypeError)
_BAD_INDEX = re.compile(r"index (-?\d+ is )?out of (bounds|range)")
# What an author writes to rule an input out, as opposed to what torch says when the author forgot a case.
_STATES_A_LIMIT = re.compile(r"must be|(not|only|un) ?support|not implemented|exceeds? the", re.IGNORECASE)
_NAMES_A_DTYPE = re.compile(r"type|float|half|[bf][fp]\d", re.IGNORECASE)
_HINTS_AT_A_LIMIT = re.compile(r"support|must|require|expect|contiguous|only|exceed|cannot|invalid", re.IGNORECASE)


def _message(error: BaseException, withheld: Collection[str] | None) -> str:
    if withheld is None:
        return str(error)
    is_from_torch_check = any(
        frame.f_code.co_name == "_check_with" for frame, _ in traceback.walk_tb(error.__traceback__)
    )
    return withholding.message(error, withheld, is_the_authors=is_from_torch_check or _is_from_a_raise_statement(error))


def describe(error: BaseException, withheld: Collection[str] | None = None) -> str:
    """For a call on private values, `withheld` has the strings among them, and no value at all is quoted."""
    first, *rest = _message(error, withheld).strip().splitlines() or [""]
    if rest and "Compil" in type(error).__name__:  # Triton quotes the kernel's source, and names the cause last
        first = f"{first} {rest[-1].strip()}"
    return f"{type(error).__name__}: {first}".strip()[:_MESSAGE_CHARS].removesuffix(":")


def place(error: BaseException) -> str:
    """` at file.py:12`, if it was raised in a file that is not installed, and so is likely the user's."""
    *_, (frame, line) = traceback.walk_tb(error.__traceback__)
    path, module = frame.f_code.co_filename, str(frame.f_globals.get("__name__"))
    is_installed = "-packages/" in path or module.startswith("jobrunner.")
    return "" if is_installed else f" at {os.path.basename(path)}:{line}"


def trace(error: BaseException, withheld: Collection[str] | None = None) -> str:
    """Without the checker's own frames, which say nothing to the library's author."""
    frames = error.__traceback__
    while frames and frames.tb_next and _module_of(frames).startswith("jobrunner."):
        frames = frames.tb_next
    if withheld is None:
        lines = traceback.format_exception(type(error), error, frames)
    else:  # without its causes and notes, which may quote values too
        ending = f"{type(error).__name__}: {_message(error, withheld)}\n"
        lines = ["Traceback (most recent call last):\n", *traceback.format_tb(frames), ending]
    return "".join(lines)[-_TRACEBACK_CHARS:]


def is_device_fault(error: BaseException) -> bool:
    return bool(causes.DEVICE_FAULT.search(str(error)))


def is_out_of_memory(error: BaseException) -> bool:
    """Never the candidate's fault, nor a sign that it lacks something: other workers share the device."""
    is_named_so = type(error).__name__ == "OutOfMemoryError" or isinstance(error, MemoryError)
    return is_named_so or bool(re.search(f"{causes.OUT_OF_GPU_MEMORY}|{causes.OUT_OF_RAM}", str(error)))


def raise_if_out_of_memory(error: BaseException) -> None:
    if is_out_of_memory(error):
        raise error


def is_beyond_the_interpreter(error: BaseException) -> bool:
    """Triton's interpreter returns None from libdevice's functions, and leaves a float argument a Python float."""
    if type(error).__name__ != "InterpreterError":
        return False
    if "'float' object has no attribute 'to'" in str(error):
        return True
    frames = [frame for frame, _ in traceback.walk_tb((error.__cause__ or error).__traceback__)]
    theirs = [frame for frame in frames if not frame.f_globals.get("__name__", "").startswith("triton.")]
    named = [frame.f_globals.get(name) for frame in theirs for name in frame.f_code.co_names]
    modules = [getattr(each, "__module__", None) or getattr(each, "__name__", "") for each in named]
    return "NoneType" in str(error) and any(str(module).endswith(".libdevice") for module in modules)


def is_refusal(error: BaseException, *, of_a_dtype: bool = False) -> bool:
    """Whether the candidate raised this on purpose, with a message, to rule an input out."""
    message = str(error).strip()
    if not message or is_device_fault(error):
        return False
    if type(error).__name__ == "CompileTimeAssertionFailure":
        return bool(getattr(error, "error_message", None))
    if not _is_from_a_raise_statement(error):
        is_to_the_point = not of_a_dtype or _NAMES_A_DTYPE.search(message)  # from a check in compiled code
        return isinstance(error, RuntimeError) and bool(_STATES_A_LIMIT.search(message) and is_to_the_point)
    if isinstance(error, _OF_BAD_INPUT):
        return True
    return isinstance(error, RuntimeError) and bool(_HINTS_AT_A_LIMIT.search(message))


def is_bad_index(error: BaseException) -> bool:
    """Whether the candidate has computed an index that lies outside its tensor, which is no way to refuse an input."""
    return bool(_BAD_INDEX.search(str(error))) and not _is_from_a_raise_statement(error)


def _module_of(frames: TracebackType) -> str:
    return str(frames.tb_frame.f_globals.get("__name__", ""))


def _is_from_a_raise_statement(error: BaseException) -> bool:
    """One outside torch and Triton: theirs are about what the candidate did, not about what it was given."""
    frames = error.__traceback__
    while frames and frames.tb_next:
        frames = frames.tb_next
    if not frames or _module_of(frames).partition(".")[0] in ("torch", "triton"):
        return False
    return dis.opname[frames.tb_frame.f_code.co_code[frames.tb_lasti]] == "RAISE_VARARGS"

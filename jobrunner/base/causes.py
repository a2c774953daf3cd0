"""The usual causes of a dead stage, each with its remedy. Standard library only: stages use it too."""

import re
import signal

#: As torch's allocator, CUDA itself, Triton's launcher, cuBLAS and cuDNN each say it.
OUT_OF_GPU_MEMORY = r"(CUDA|CUDA error:|\[CUDA\]:) out of memory|CU(BLAS|DNN)_STATUS_\w*ALLOC(ATION)?_FAILED"
OUT_OF_RAM = r"\bMemoryError\b|DefaultCPUAllocator: can't allocate memory"
#: It surfaces in whichever call comes next, so its traceback does not say where it arose.
DEVICE_FAULT = re.compile(r"CUDA error|\[CUDA\]|illegal|misaligned|device-side assert")
_EXCEPTION = re.compile(r"(?:\w+\.)*(\w+(?:Error|Exception))\b")
_FATAL = re.compile(r"\bSIG[A-Z]{3,4}\b|CUDA error|Triton Error")
_CAUSES = [
    (
        OUT_OF_GPU_MEMORY,
        "CUDA ran out of memory; use a smaller batch or model, or a larger GPU",
    ),
    (
        r"illegal memory access|CUDA_ERROR_ILLEGAL_ADDRESS",
        "a kernel made an illegal memory access; rerun with CUDA_LAUNCH_BLOCKING=1 or compute-sanitizer to find it",
    ),
    (
        r"device-side assert triggered",
        "a kernel's assertion failed, most often on an index out of range; rerun with CUDA_LAUNCH_BLOCKING=1",
    ),
    (
        r"Failed to find C compiler|Python\.h: No such file",
        "Triton needs a C compiler and Python's headers; install gcc and python3-dev, or use a -devel image",
    ),
    (
        r"InvalidCxxCompiler|No working C\+\+ compiler",
        "torch.compile needs a C++ compiler for CPU code; install g++, or set CXX",
    ),
    (r"No space left on device|Disk quota exceeded", "no space left on the disk; free some, or use a larger volume"),
    (
        r"No module named '?([\w.]+)",
        "the module '{0}' is missing; add its package to the install stage's `requirements`",
    ),
    (r"([^\s:]+): command not found", "the command '{0}' was not found; install it, or give its path"),
    (
        OUT_OF_RAM,
        "the machine ran out of memory; use a smaller batch or model, or more RAM",
    ),
]


def explain(text: str) -> str | None:
    """The cause that the text names last: an earlier one may have been caught and survived."""
    found = [
        (match.start(), cause.format(*match.groups()))
        for pattern, cause in _CAUSES
        for match in re.finditer(pattern, text)
    ]
    return max(found)[1] if found else None


def exception_named(message: str) -> str:
    """Its type, as Python or pytest prints it. One bad access may end in any signal or error of the device."""
    if _FATAL.search(message):
        return "fatal"
    if message.startswith("assert "):
        return "AssertionError"
    found = _EXCEPTION.match(message)
    return found[1] if found else ""


def first_line(message: str, most: int = 300) -> str:
    line = message.strip().partition("\n")[0]
    return line if len(line) <= most else f"{line[:most]}…"


def signal_name(number: int) -> str:
    return signal.Signals(number).name if number in set(signal.Signals) else f"signal {number}"


def explain_signal(number: int, oom_killed: bool = False) -> str:
    if number == signal.SIGKILL:
        who = "the kernel's OOM killer (out of memory)" if oom_killed else "SIGKILL, most often the kernel's OOM killer"
        return f"killed by {who}; use fewer workers, a smaller batch, or more RAM"
    if number == signal.SIGBUS:
        return "died on SIGBUS, most often a full /dev/shm or a mapped file cut short; give the container --shm-size"
    if number == signal.SIGSEGV:
        return "died on SIGSEGV (segmentation fault); a Python process leaves its stack in stderr"
    return f"died on {signal_name(number)}"

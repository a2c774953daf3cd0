"""The compilers that Triton and torch.compile call while a job runs, and that slim images lack."""

import os
import shutil
import sys
import sysconfig
from pathlib import Path

from jobrunner.api import Context


def check(is_demanded: bool, ctx: Context) -> None:
    """Not every job compiles, so what is missing is only noted unless the job demands it."""
    # As Triton and Inductor look for them.
    c_names = [os.environ["CC"]] if os.environ.get("CC") else ["gcc", "clang"]
    cxx_name = os.environ.get("CXX") or ("clang++" if sys.platform == "darwin" else "g++")
    c_compiler = next(filter(None, map(shutil.which, c_names)), None)
    cxx_compiler = shutil.which(cxx_name)
    ctx.info("compilers", {"c": c_compiler, "c++": cxx_compiler})
    missing = []
    if not c_compiler:
        missing.append(f"{c_names[0]} is missing, which Triton needs; install gcc, or set CC")
    if not cxx_compiler:
        missing.append(f"{cxx_name} is missing, which torch.compile needs for CPU code; install g++, or set CXX")
    if not _has_python_headers():
        missing.append("Python.h is missing, which Triton and torch.compile need; install python3-dev")
    if is_demanded:
        ctx.check("compilers", not missing, ". ".join(missing) or f"{c_compiler}, {cxx_compiler} and Python.h")
        ctx.judged("compilers")
    else:
        for sentence in missing:
            ctx.note(sentence)


def _has_python_headers() -> bool:
    # Debian's default scheme points into /usr/local, where the headers are not.
    folders = (sysconfig.get_path("include"), sysconfig.get_path("include", "posix_prefix"))
    return any(Path(folder, "Python.h").exists() for folder in folders)

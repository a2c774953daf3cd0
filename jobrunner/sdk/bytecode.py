"""Filling an empty bytecode cache on all cores. Left to the imports, the same work takes one core half a minute."""

import fcntl
import os
import subprocess
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path

from ..base import digests, machine

_PACKAGES = ("torch", "sympy", "mpmath", "triton", "numpy", "pip", "setuptools", "_pytest")
_NEVER_IMPORTED = ("/test", "/tests", "/testing/_internal", "/benchmarks", "/idlelib", "/lib2to3", "/site-packages")
# More is compiled than will be imported, which only spare cores repay.
_LEAST_CORES = 8


def fill() -> None:
    """Once for each torch, and only where the runner has sent bytecode to its cache because torch has none."""
    cache = machine.cache_folder() / "bytecode"
    if sys.pycache_prefix != str(cache) or machine.cores() < _LEAST_CORES:
        return
    specs = filter(None, map(find_spec, _PACKAGES))
    folders = [folder for spec in specs for folder in spec.submodule_search_locations or ()]
    cache.mkdir(parents=True, exist_ok=True)
    identity = digests.of_value([sys.version, folders[:1], machine.describe().get("torch")])
    with (cache / f"{identity}.filled").open("a") as marker:
        fcntl.flock(marker, fcntl.LOCK_EX)
        if not os.fstat(marker.fileno()).st_size:
            compile_all([sysconfig.get_path("stdlib"), *folders], cache)
            marker.write("filled\n")


def compile_all(folders: list[str], cache: Path) -> None:
    """Whatever fails here is compiled when it is imported."""
    files = []
    for folder in folders:
        for parent, subfolders, names in os.walk(folder):
            subfolders[:] = [name for name in subfolders if not f"{parent}/{name}".endswith(_NEVER_IMPORTED)]
            files += [f"{parent}/{name}" for name in names if name.endswith(".py")]
    cores = machine.cores()
    command = [sys.executable, "-I", "-S", "-X", f"pycache_prefix={cache}", "-m", "compileall", "-qq", "-i", "-"]
    compilers = [subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) for _ in range(cores)]
    for share, compiler in enumerate(compilers):
        assert compiler.stdin
        compiler.stdin.write(os.fsencode("\n".join(files[share::cores])))
        compiler.stdin.close()
    for compiler in compilers:
        compiler.wait()

"""Letting processes that import the same packages at the same time divide the compiling of their bytecode.

Otherwise each compiles every module. One that finds its module in the making compiles that module's neighbours instead,
since they are likely to be imported next.
"""

import fcntl
import os
import py_compile
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import SourceFileLoader
from importlib.util import cache_from_source
from pathlib import Path
from typing import Any


def share(lock_file: Path) -> None:
    """For the rest of this process, and for installed packages only."""
    locks = os.open(lock_file, os.O_WRONLY | os.O_CREAT)
    get_code = SourceFileLoader.get_code

    def get_shared_code(loader: Any, name: str) -> Any:
        if "/site-packages/" not in loader.path or _is_compiled(loader.path):
            return get_code(loader, name)
        with _claim(locks, loader.path) as is_ours:
            if is_ours:
                return get_code(loader, name)
        for neighbour in map(str, Path(loader.path).parent.glob("*.py")):
            if _is_compiled(loader.path):
                break
            _compile_if_unclaimed(locks, neighbour)
        with _claim(locks, loader.path, wait=True):
            return get_code(loader, name)

    SourceFileLoader.get_code = get_shared_code  # type: ignore[assignment]


def _is_compiled(source: str) -> bool:
    return os.path.exists(cache_from_source(source))


def _compile_if_unclaimed(locks: int, source: str) -> None:
    with _claim(locks, source) as is_ours, warnings.catch_warnings(action="ignore"):
        if is_ours and not _is_compiled(source):
            py_compile.compile(source, quiet=2)


@contextmanager
def _claim(locks: int, source: str, *, wait: bool = False) -> Iterator[bool]:
    """Locks one byte of the file for each source. The kernel releases it if its holder dies."""
    byte = zlib.crc32(os.fsencode(source))
    try:
        fcntl.lockf(locks, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB, 1, byte)
    except OSError:
        yield False
        return
    try:
        yield True
    finally:
        fcntl.lockf(locks, fcntl.LOCK_UN, 1, byte)

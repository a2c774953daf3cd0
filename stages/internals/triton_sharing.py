"""Making Triton cheap for many processes on one GPU.

Left alone, each compiles the same kernels, and each autotune holds the whole GPU for an eighth of a
second per config, to take timings that the other processes spoil anyway.
"""

import fcntl
import importlib
import os
import random
import sys
import time
from collections.abc import Callable
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from jobrunner.base import digests

_TIMED_CALLS = 3
_WARM_UP_MILLISECONDS, _TIMED_MILLISECONDS = 5, 20


def preload() -> None:
    """In the parent, the seconds of importing and hashing that each forked worker would otherwise repeat."""
    if find_spec("triton") and not os.environ.get("TRITON_INTERPRET"):
        storage = importlib.import_module("triton.runtime.cache")
        if hasattr(storage, "triton_key"):
            storage.triton_key()


def omit_line_numbers() -> None:
    """Only profilers read them. The machine code is the same without, and compiles about a tenth sooner.

    It is cached apart, though, so this does not pay where earlier stages have compiled the same kernels.
    """
    os.environ.setdefault("TRITON_DISABLE_LINE_INFO", "1")


def share() -> None:
    """For the rest of this process. Does nothing outside a stage, or until something else has imported Triton."""
    if "triton" in sys.modules and "JOBRUNNER_SCRATCH" in os.environ:
        _compile_each_kernel_once()
        _autotune_briefly()


def tune_quickly() -> None:
    """For a process that has the GPU to itself: a true tuning, from a fifth of the usual samples."""
    if "triton" in sys.modules:
        _shorten_default_benchmark()


@cache
def _shorten_default_benchmark() -> None:
    from triton.runtime.autotuner import Autotuner
    from triton.testing import do_bench

    bench = Autotuner._bench

    def shortened(tuner: Any, *args: Any, **kwargs: Any) -> Any:
        if tuner.do_bench is do_bench:  # an author's own way of timing is kept
            tuner.do_bench = partial(do_bench, warmup=_WARM_UP_MILLISECONDS, rep=_TIMED_MILLISECONDS)
        return bench(tuner, *args, **kwargs)

    Autotuner._bench = shortened


@cache
def _compile_each_kernel_once() -> None:
    import triton.compiler

    compile_kernel, locks = triton.compiler.compile, Path(os.environ["JOBRUNNER_SCRATCH"], "compiling")
    locks.mkdir(exist_ok=True)

    def locked(source: Any, *args: Any, **kwargs: Any) -> Any:
        identity = source.hash() if hasattr(source, "hash") else str(source)
        with (locks / digests.of_value([identity, str(kwargs.get("options"))])).open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # whoever waits here then finds the kernel in Triton's cache
            return compile_kernel(source, *args, **kwargs)

    triton.compiler.compile = locked


def _brief_benchmark(call: Callable[[], None], quantiles: tuple[float, ...]) -> list[float]:
    import torch

    call()
    began = time.perf_counter()
    for _ in range(_TIMED_CALLS):
        call()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return [(time.perf_counter() - began) * 1000 / _TIMED_CALLS] * len(quantiles)


@cache
def _autotune_briefly() -> None:
    """Every config is still compiled and run repeatedly, so a kernel that autotuning corrupts still shows it."""
    from triton.runtime.autotuner import Autotuner

    from .autotuning import untimed_trial  # imports torch, which a suite may not have

    bench, prune, order = Autotuner._bench, Autotuner.prune_configs, random.Random(os.getpid())

    from_disk: Any = getattr(Autotuner, "check_disk_cache", None)  # from Triton 3.4

    def brief(tuner: Any, *args: Any, **kwargs: Any) -> Any:
        if vars(tuner).get("do_bench") is not untimed_trial:
            tuner.do_bench = _brief_benchmark
        return bench(tuner, *args, **kwargs)

    def shuffled(tuner: Any, *args: Any, **kwargs: Any) -> list[Any]:
        # Processes that reach one kernel together then compile different configs of it.
        configs = list(prune(tuner, *args, **kwargs))
        return order.sample(configs, len(configs))

    def kept_apart(tuner: Any, key: tuple[Any, ...], configs: list[Any], benchmark: Callable[[], None]) -> Any:
        # Under a key of their own: a choice made under load must never reach anything that is timed.
        apart = (*key, "tuned under load")
        found = from_disk(tuner, apart, sorted(configs, key=str), benchmark)
        if apart in tuner.cache:
            tuner.cache[key] = tuner.cache.pop(apart)
        return found

    Autotuner._bench, Autotuner.prune_configs = brief, shuffled
    if from_disk:
        Autotuner.check_disk_cache = kept_apart

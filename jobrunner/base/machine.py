"""The machine that a stage runs on, as far as it can be known without importing torch."""

import os
import platform
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from . import cgroups, gpus, providers


def cache_folder() -> Path:
    if chosen := os.environ.get("JOBRUNNER_CACHE"):
        return Path(chosen).expanduser().absolute()
    default = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    return Path(os.environ.get("XDG_CACHE_HOME") or default).expanduser() / "jobrunner"


def cores() -> int:
    """Those that this process may use: a container's quota counts, not the host's size."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = cgroups.cpu_limit()
    return count if quota is None else max(1, min(count, int(quota)))


def memory_bytes() -> int:
    """The RAM that this process and its children may use: a container's limit counts, not the host's size."""
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min(physical, cgroups.memory_limit() or physical)


def cpu_name() -> str:
    with suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        for line in lines:
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.machine()


def oom_kills() -> int:
    with suppress(OSError, IndexError):
        return int(Path("/proc/vmstat").read_text().partition("\noom_kill ")[2].split()[0])
    return 0


@cache
def torch_lacks_bytecode() -> bool:
    """True of images built with uv: unless it is cached elsewhere, every `import torch` compiles for seconds."""
    for entry in sys.path:
        if Path(entry, "torch").is_dir():
            return not Path(entry, "torch/__pycache__").exists()
    return False


def _version(module: str) -> str | None:
    provider = providers.of_module(module)
    return provider.version if provider else None


def gpu_memory() -> tuple[int, int] | None:
    """Bytes used and in all, or None without a GPU."""
    return gpus.memory()


@cache
def describe() -> dict[str, str]:
    facts = {
        "gpu": ", ".join(gpu.name for gpu in gpus.visible()),
        "driver": gpus.driver_version(),
        "cpu": cpu_name(),
        "cores": cores(),
        "python": platform.python_version(),
        "torch": _version("torch"),
        "triton": _version("triton"),
    }
    return {name: str(value) for name, value in facts.items() if value}
